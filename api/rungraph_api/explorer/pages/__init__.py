"""The page handlers, and the data that they prepare for templates."""
