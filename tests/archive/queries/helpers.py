"""Functions that execute a query and project its rows."""


def query_columns(archive, query, *names):
    return [tuple(getattr(row, name) for name in names) for row in archive.execute_query(query).nodes]


def query_addresses(archive, query):
    return [row.address for row in archive.execute_query(query).nodes]
