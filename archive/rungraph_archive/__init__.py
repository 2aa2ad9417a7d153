"""The archive: observations in a store, an index of each stack in memory, and the queries that it executes."""
