"""The rungraph command: options in, tables and JSON out."""
