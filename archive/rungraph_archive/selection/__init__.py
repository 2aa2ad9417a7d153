"""From filters, addresses and globs as users give them to the runs and nodes that they select."""
