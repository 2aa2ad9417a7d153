"""The readers of JSON documents: plans and states."""
