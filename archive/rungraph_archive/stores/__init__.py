"""The two stores, and the narrow interface through which the rest of the archive uses them."""

from rungraph_archive.stores.interface import Store
from rungraph_schema.errors import InvalidInput
lazy from rungraph_archive.stores.neo4j.store import Neo4jStore
lazy from rungraph_archive.stores.sqlite.store import SqliteStore

NEO4J_SCHEMES = tuple(f"{name}{tls}" for name in ("neo4j", "bolt") for tls in ("", "+s", "+ssc"))


def open_store(location: str, *, create: bool) -> Store:
    """Open the store at `location`, a file path or a Neo4j URL. Without `create`, raise `NoArchive` if it is empty."""
    scheme, separator, _ = location.partition("://")
    if not separator:
        return SqliteStore(location, create=create)
    if scheme not in NEO4J_SCHEMES:
        raise InvalidInput(f"a store is a file path or a neo4j://, neo4j+s:// or bolt:// URL, not {scheme}://")
    return Neo4jStore(location, create=create)
