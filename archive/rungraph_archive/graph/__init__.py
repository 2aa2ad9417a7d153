"""Graph algorithms on integer node ids and bitmasks. Nothing here knows Terraform or a store."""
