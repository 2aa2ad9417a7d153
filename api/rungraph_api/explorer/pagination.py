"""Numbered pages of a list."""

from dataclasses import dataclass
from math import ceil

from rungraph_schema.errors import NotFound


@dataclass
class NumberedPage:
    """The page of a list that is displayed. Numbers start at 1."""

    number: int
    size: int
    total_count: int

    @property
    def page_count(self) -> int:
        return max(1, ceil(self.total_count / self.size))

    @property
    def start_index(self) -> int:
        return (self.number - 1) * self.size

    @property
    def end_index(self) -> int:
        return min(self.start_index + self.size, self.total_count)

    def check_exists(self) -> None:
        if self.number > self.page_count:
            raise NotFound(f"there is no page {self.number} of this list, which ends at page {self.page_count}")
