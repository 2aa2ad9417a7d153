"""The archive over HTTP: GraphQL, REST and the explorer pages."""
