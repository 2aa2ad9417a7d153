"""The archive as one request sees it. Every loader takes many keys, so that store calls do not grow with rows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from math import inf
from typing import Any, Protocol, Self

from rungraph_archive.deadline import Deadline
from rungraph_archive.graph.masks import iterate_bits
from rungraph_archive.index.cache import IndexCache, iterate_attempts
from rungraph_archive.index.catalog import Catalog
from rungraph_archive.index.stack import IndexedRun, StackIndex
from rungraph_archive.model.codec import decode_row
from rungraph_archive.model.rows import RunDetails
from rungraph_archive.stores.interface import StoreReader
from rungraph_archive.suggestions import make_not_found_error
from rungraph_schema.addresses import is_module
from rungraph_schema.errors import InvalidInput, LimitExceeded, NotFound, RungraphError, UnknownRun, UnknownStack

MIN_ID_PREFIX_LENGTH = 4
PATH_ADDRESSES_PER_ROW = 10
"""How many addresses of a path take about as much memory as a row."""


class ExecutableQuery[Result](Protocol):
    def resolve_and_execute(self, session: ReadSession) -> Result: ...

    @classmethod
    def prefetch_batch(cls, session: ReadSession, batch: Sequence[Self]) -> None: ...


class StaleIndexError(Exception):
    """A write has replaced something that the session's index still refers to."""


class ReadSession:
    """For one thread at a time. It checks the store's revision once, on first use."""

    def __init__(self, cache: IndexCache, reader: StoreReader, deadline: Deadline, lease_seconds: float = 0) -> None:
        self.reader, self.deadline = reader, deadline
        self._cache, self._lease_seconds = cache, lease_seconds
        self._catalog: Catalog | None = None
        self._stacks: dict[str, StackIndex] = {}
        self._tables: dict[str, dict[Any, Any]] = defaultdict(dict)

    def execute_query[Result](self, query: ExecutableQuery[Result]) -> Result:
        return self.retry_if_stale(lambda: query.resolve_and_execute(self))

    def execute_batch[Result](
        self, queries: Sequence[ExecutableQuery[Result]], max_rows: float = inf
    ) -> list[Result | RungraphError]:
        """Execute `queries` with shared store calls. An error about one query takes the place of its result."""
        if len(queries) > 1:
            self._prefetch(queries)
        results: list[Result | RungraphError] = []
        row_count = 0
        for query in queries:
            try:
                results.append(self.execute_query(query))
            except (NotFound, InvalidInput) as error:
                results.append(error)
            rows = getattr(results[-1], "nodes", ())
            row_count += sum(1 + len(getattr(row, "path", ())) // PATH_ADDRESSES_PER_ROW for row in rows)
            if row_count > max_rows:
                raise LimitExceeded(f"the result exceeds the size limit of {max_rows:,} rows; request smaller pages")
        return results

    def _prefetch(self, queries: Sequence[ExecutableQuery[Any]]) -> None:
        batches = defaultdict(list)
        for query in queries:
            batches[type(query)].append(query)
        for query_class, batch in batches.items():
            with suppress(NotFound, InvalidInput, StaleIndexError):
                query_class.prefetch_batch(self, batch)

    def retry_if_stale[Result](self, read: Callable[[], Result]) -> Result:
        """Call `read`, and again on a newer revision whenever it raises `StaleIndexError`."""
        attempts = iterate_attempts()
        while True:
            next(attempts)
            self.deadline.raise_if_passed()
            try:
                return read()
            except StaleIndexError:
                self._cache.expire_lease()
                self._catalog = None
                self._stacks.clear()
                self._tables.clear()

    @property
    def catalog(self) -> Catalog:
        if self._catalog is None:
            self._catalog = self._cache.get_catalog(self.reader, self._lease_seconds)
        return self._catalog

    def memoize[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return the result of `compute`, which the other queries of this request share under `key`."""
        results: dict[Hashable, Result] = self._tables["memoized"]
        if key not in results:
            results[key] = compute()
        return results[key]

    def load_batch[Key: Hashable, Value](
        self, table: str, keys: Iterable[Key], fetch: Callable[[list[Key]], Mapping[Key, Value]]
    ) -> dict[Key, Value]:
        """Return the value for each of `keys`, with one call to `fetch` for those that `table` lacks.

        The keys come from the index, so one that `fetch` does not find raises `StaleIndexError`.
        """
        values, requested = self._tables[table], list(dict.fromkeys(keys))
        if missing := [key for key in requested if key not in values]:
            self.deadline.raise_if_passed()
            values.update(fetch(missing))
        try:
            return {key: values[key] for key in requested}
        except KeyError:
            raise StaleIndexError from None

    def resolve_stack_names(self, names: Collection[str] | None) -> Collection[str]:
        """Return `names`, or all names for None. Raise `UnknownStack` if one does not exist."""
        known = self.catalog.stacks
        if names is None:
            return known
        if unknown := [name for name in names if name not in known]:
            raise make_not_found_error(UnknownStack, f"there is no stack named {min(unknown)}", min(unknown), known)
        return names

    def load_stacks(self, names: Collection[str] | None, *, with_graphs: bool = False) -> dict[str, StackIndex]:
        """Return the index of each of `names`, or of all stacks. Without `with_graphs`, it may have only the runs."""
        names, stacks, rows = self.resolve_stack_names(names), self._stacks, self.catalog.stacks
        missing = [rows[name] for name in names if name not in stacks or (with_graphs and not stacks[name].has_graph)]
        if missing:
            self.deadline.raise_if_passed()
            loaded = self._cache.load_indexes(self.reader, missing, with_graphs=with_graphs)
            for row in missing:
                index = loaded.get(row.name)
                # With another row, the run indexes that this request has already used may have changed.
                if index is None or (row.name in stacks and stacks[row.name].row != index.row):
                    raise StaleIndexError
                stacks[row.name] = index
        return {name: stacks[name] for name in names}

    def load_stack(self, name: str, *, with_graph: bool = False) -> StackIndex:
        return self.load_stacks([name], with_graphs=with_graph)[name]

    def load_stacks_containing(self, address: str, names: Collection[str] | None) -> dict[str, StackIndex]:
        """Return, with their graphs, the stacks in `names` or else all stacks that may contain `address`."""
        if names is None:
            names = self._cache.find_stacks_containing(self.catalog, address, is_prefix=is_module(address))
        if names is None:
            prefixes = [address] if is_module(address) else []
            stored = self.memoize(("stacks", address), lambda: self.reader.find_stacks_containing([address], prefixes))
            names = [name for name in stored if name in self.catalog.stacks]
        return self.load_stacks(names, with_graphs=True)

    def get_stacks_by_observation(self, ids: Collection[str]) -> dict[str, str]:
        """Return the name of the stack of each of `ids` that is in the catalog."""
        names: dict[str, str | None] = self.load_batch(
            "stacks by id", ids, lambda batch: dict.fromkeys(batch) | self.reader.read_observation_stacks(batch)
        )
        return {run_id: name for run_id, name in names.items() if name and name in self.catalog.stacks}

    def resolve_id_prefixes(self, user_inputs: Collection[str]) -> dict[str, str]:
        """Return the whole run id for each of `user_inputs` that is a prefix of one. Any other input is kept."""
        whole_ids = self.get_stacks_by_observation(user_inputs)
        resolved = {text: text for text in user_inputs}
        if not (prefixes := [text for text in resolved if text not in whole_ids and len(text) >= MIN_ID_PREFIX_LENGTH]):
            return resolved
        stack_names = self.memoize(("ids", *prefixes), lambda: self.reader.find_ids_by_prefix(prefixes))
        stacks = self.load_stacks({name for name in stack_names.values() if name in self.catalog.stacks})
        run_ids = {
            file_id: stacks[name].runs[stacks[name].run_indexes[file_id]].id
            for file_id, name in stack_names.items()
            if name in stacks and file_id in stacks[name].run_indexes
        }
        for prefix in prefixes:
            matches = sorted({run_id for file_id, run_id in run_ids.items() if file_id.startswith(prefix)})
            if len(matches) > 1:
                examples = f"such as {matches[0]} and {matches[1]}"
                raise InvalidInput(f"{len(matches):,} runs have an id that starts with {prefix}, {examples}")
            resolved[prefix] = matches[0] if matches else prefix
        return resolved

    def get_runs(self, ids: Collection[str]) -> dict[str, IndexedRun]:
        """Return the run for each of `ids`, which may be prefixes. Raise `UnknownRun` if one matches none."""
        whole_ids = self.resolve_id_prefixes(ids)
        stack_names = self.get_stacks_by_observation(whole_ids.values())
        stacks = self.load_stacks(set(stack_names.values()))
        runs = {}
        for user_input, run_id in sorted(whole_ids.items()):
            stack = stacks.get(stack_names.get(run_id, ""))
            if stack is None or run_id not in stack.run_indexes:
                is_short = len(user_input) < MIN_ID_PREFIX_LENGTH
                hint = f"give {MIN_ID_PREFIX_LENGTH} digits or more" if is_short else "`rungraph runs` lists them"
                raise UnknownRun(f"there is no run with the id {run_id}; {hint}")
            runs[user_input] = IndexedRun(stack, stack.run_indexes[run_id])
        return runs

    def get_run(self, run_id: str) -> IndexedRun:
        return self.get_runs([run_id])[run_id]

    def load_details(self, run_masks: Mapping[StackIndex, int]) -> None:
        """Add the runs in `run_masks` to the `details` of each stack."""
        missing = {
            run.id: (stack, run.revision)
            for stack, mask in run_masks.items()
            if len(stack.details) < len(stack.runs)
            for run in map(stack.runs.__getitem__, iterate_bits(mask))
            if run.id not in stack.details
        }
        packed = self.reader.read_details(list(missing)) if missing else {}
        for run_id, (stack, revision) in missing.items():
            if run_id not in packed or (details := decode_row(packed[run_id], RunDetails)).revision != revision:
                raise StaleIndexError
            stack.details[run_id] = details
        for stack in {stack for stack, _ in missing.values()}:
            self._cache.store_index(stack)

    def load_events(self, stacks: Iterable[StackIndex]) -> None:
        """Load the details of every run, which `StackIndex.events` needs."""
        self.load_details({stack: stack.all_runs_mask for stack in stacks})
