"""The in-memory index of each stack, and the cache that keeps those up to date with the store."""
