"""Sets of small integers as bitmasks."""

from collections.abc import Iterable, Iterator

FULL_MASK = -1
"""Every bit is set, since Python's negative integers extend their sign without limit."""


def make_mask(flags: Iterable[object]) -> int:
    """Return the mask in which bit `i` is the truth value of the `i`-th of `flags`."""
    digits = "".join(["1" if flag else "0" for flag in flags])
    return int(digits[::-1] or "0", 2)


def make_prefix_mask(bit_count: int) -> int:
    """Return the mask of all bits below `bit_count`."""
    return (1 << bit_count) - 1


def merge_masks(masks: Iterable[int]) -> int:
    merged = 0
    for mask in masks:
        merged |= mask
    return merged


def get_lowest_bit(mask: int) -> int:
    """Return the index of the lowest set bit of `mask`, or -1 if it is 0."""
    return (mask & -mask).bit_length() - 1


def get_highest_bit(mask: int) -> int:
    """Return the index of the highest set bit of `mask`, or -1 if it is 0."""
    return mask.bit_length() - 1


def keep_highest_bit(mask: int) -> int:
    """Return `mask` with all but its highest set bit cleared."""
    return 1 << get_highest_bit(mask) if mask else 0


def iterate_bits(mask: int) -> Iterator[int]:
    """Yield the index of each set bit of `mask`, lowest first."""
    digits = f"{mask:b}"[::-1]
    index = digits.find("1")
    while index >= 0:
        yield index
        index = digits.find("1", index + 1)
