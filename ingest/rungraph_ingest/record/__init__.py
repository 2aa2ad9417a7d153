"""Runs Terraform with its log piped directly into the parser."""
