"""The conversion of older store formats."""
