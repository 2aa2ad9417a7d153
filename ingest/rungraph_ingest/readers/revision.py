PARSER_REVISION = 4
"""Increment this when a reader's output changes, so that stored observations are refreshed."""
