"""Everything that changes an archive: adding, moving and deleting runs, reindexing, export and import."""
