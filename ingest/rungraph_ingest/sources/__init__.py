"""Byte sources: files, directories and buckets, and the compression and archive formats around their contents."""
