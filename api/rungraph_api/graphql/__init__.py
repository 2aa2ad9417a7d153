"""GraphQL. The schema is generated from the query and result classes, so it cannot drift from them."""
