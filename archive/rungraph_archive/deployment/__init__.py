"""The only code that decides what is deployed, and so `current` and `status`."""
