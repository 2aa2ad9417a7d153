"""The stored forms of observations and runs, and their encoding."""
