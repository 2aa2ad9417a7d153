"""Ingests many files: parses them in parallel, assigns stacks, and writes the runs in batches."""
