"""Each query's arguments and result types, and the projection of the index onto them."""
