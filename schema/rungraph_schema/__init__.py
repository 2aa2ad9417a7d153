"""The types that every layer shares: addresses, observations, enums and errors."""
