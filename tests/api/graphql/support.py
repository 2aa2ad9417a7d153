"""GraphQL execution without a server."""

import anyio

from rungraph_api.graphql.operation import OperationContext
from rungraph_api.graphql.schema import build_schema
from rungraph_api.service import ArchiveService
from rungraph_api.settings import Settings
from rungraph_archive.archive import Archive

SETTINGS = Settings()
SCHEMA = build_schema(SETTINGS)


def execute_graphql(archive, query, settings=SETTINGS, **variables):
    async def execute_operation():
        return await SCHEMA.execute(query, variables, context_value=OperationContext(ArchiveService(archive, settings)))

    return anyio.run(execute_operation)


def query_data(archive, query, **variables):
    result = execute_graphql(archive, query, **variables)
    assert not result.errors, result.errors
    return result.data


class CallRecordingStore:
    """A proxy for a store that records the name of each method called on it or on its readers."""

    def __init__(self, inner, calls):
        self.inner, self.calls = inner, calls

    def open_reader(self, deadline):
        return CallRecordingStore(self.inner.open_reader(deadline), self.calls)

    def __getattr__(self, name):
        def record_call(*arguments, **keywords):
            self.calls.append(name)
            return value(*arguments, **keywords)

        value = getattr(self.inner, name)
        return record_call if callable(value) else value


def count_store_calls(archive, query):
    """Return the number of store calls that `query` makes when no index is cached."""
    calls = []
    query_data(Archive(CallRecordingStore(archive.store, calls)), query)
    return len(calls)
