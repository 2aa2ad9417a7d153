"""Pages. A cursor contains its row's sort key and no offset, so it stays valid while runs arrive."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, TypedDict

from msgspec import json

from rungraph_archive.queries.base import PaginatedQuery
from rungraph_schema.errors import InvalidInput
from rungraph_schema.fields import DocumentedModel, documented_field

type SortKey = tuple[Any, ...]


class PageInfo(DocumentedModel):
    """Where a page ends."""

    has_next_page: bool = documented_field("Whether more rows follow.")
    end_cursor: str | None = documented_field("Pass it as `after` for the next page. Null on an empty page.")


class Connection(DocumentedModel):
    total_count: int = documented_field("How many rows there are on all pages together.")
    page_info: PageInfo = documented_field("How to get the next page.")
    no_match: str | None = documented_field(
        "If the filter matches no run, the part that does not and the values there are.", None
    )


class PageFields(TypedDict):
    """The arguments that every `Connection` takes."""

    total_count: int
    page_info: PageInfo


def decode_cursor(query: PaginatedQuery[Any], example_key: SortKey | None) -> SortKey | None:
    """Return the sort key in `query.after`, if it is given. `example_key` is any key of the same list."""
    if query.after is None:
        return None
    try:
        key = json.decode(urlsafe_b64decode(query.after))
    except ValueError, RecursionError:
        key = None
    if not isinstance(key, list) or (example_key and list(map(_get_type, key)) != list(map(_get_type, example_key))):
        raise InvalidInput("`after` is not an endCursor of this list")
    return tuple(key)


def _get_type(value: object) -> type:
    return next((each for each in (str, int, float) if isinstance(value, each)), object)


def take_page[Row](
    rows: Iterable[Row], get_key: Callable[[Row], SortKey], total_count: int, query: PaginatedQuery[Any]
) -> tuple[list[Row], PageFields]:
    """Return the first page of `rows`, which are in order and start after the cursor. No more of them are read."""
    page = list(islice(rows, query.first + 1))
    has_next_page = len(page) > query.first
    del page[query.first :]
    cursor = urlsafe_b64encode(json.encode(get_key(page[-1]))).decode() if page else None
    return page, PageFields(total_count=total_count, page_info=PageInfo(has_next_page=has_next_page, end_cursor=cursor))


def paginate_keys[Key: SortKey](
    keys: Sequence[Key], query: PaginatedQuery[Any], *, descending: bool = False
) -> tuple[list[Key], PageFields]:
    """Return the requested page of `keys`, which are sorted and distinct."""
    after = decode_cursor(query, keys[0] if keys else None)
    if descending:
        indexes = range((len(keys) if after is None else bisect_left(keys, after)) - 1, -1, -1)
    else:
        indexes = range(0 if after is None else bisect_right(keys, after), len(keys))
    return take_page(map(keys.__getitem__, indexes), tuple, len(keys), query)


def paginate[Row](
    rows: Iterable[Row], get_key: Callable[[Row], SortKey], query: PaginatedQuery[Any], *, descending: bool = False
) -> tuple[list[Row], PageFields]:
    """Sort `rows` and return the requested page. Rows with equal keys are numbered, so that no page skips one."""
    keyed_rows = sorted(((get_key(row), row) for row in rows), key=itemgetter(0))
    rows_by_key = {
        (*key, ordinal): row
        for key, group in groupby(keyed_rows, itemgetter(0))
        for ordinal, (_, row) in enumerate(group)
    }
    keys, page_fields = paginate_keys(list(rows_by_key), query, descending=descending)
    return [rows_by_key[key] for key in keys], page_fields
