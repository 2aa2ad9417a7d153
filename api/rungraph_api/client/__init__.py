"""The HTTP client behind `--server`."""
