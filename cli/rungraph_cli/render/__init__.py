"""Results as tables, Markdown, JSON, CSV and diagrams."""
