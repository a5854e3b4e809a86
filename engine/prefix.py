"""The ids of a text so far, in a form whose end costs the same to work with however long the text is."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tokenwalk.models.text.vocabulary import Ids

BLOCK = 1024  # ids
T = TypeVar("T")


class PrefixBlock:
    """`BLOCK` ids, at one place after one beginning. Every prefix that goes through there shares it."""

    def __init__(self, ids: Sequence[int]) -> None:
        self.ids = array("I", ids)
        self.folds: dict[Hashable, Any] = {}  # of the text up to this block's end


class Prefix(Sequence[int]):
    """It never changes. `plus` and `upto` give another without copying the text; a slice is a plain tuple."""

    def __init__(self, blocks: tuple[PrefixBlock, ...] = (), rest: Ids = ()) -> None:
        whole = len(rest) - len(rest) % BLOCK
        self._blocks = blocks + tuple(PrefixBlock(rest[at : at + BLOCK]) for at in range(0, whole, BLOCK))
        self._rest = rest[whole:]

    @staticmethod
    def of(ids: Iterable[int]) -> Prefix:
        return ids if isinstance(ids, Prefix) else Prefix((), tuple(ids))

    def __len__(self) -> int:
        return len(self._blocks) * BLOCK + len(self._rest)

    def __iter__(self) -> Iterator[int]:
        return chain(*(block.ids for block in self._blocks), self._rest)

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> Ids: ...
    def __getitem__(self, index: int | slice) -> int | Ids:
        if not self._blocks:
            return self._rest[index]
        if not isinstance(index, slice):
            number, at = divmod(range(len(self))[index], BLOCK)
            return self._part(number)[at]
        start, end, step = index.indices(len(self))
        if step != 1:
            return tuple(self)[index]
        parts = (
            self._part(at // BLOCK)[max(start - at, 0) : end - at] for at in range(start - start % BLOCK, end, BLOCK)
        )
        return tuple(chain.from_iterable(parts))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(_joined(self._blocks) + array("I", self._rest), dtype or np.intp)

    def plus(self, *more: int) -> Prefix:
        return Prefix(self._blocks, (*self._rest, *more))

    def upto(self, length: int) -> Prefix:
        number, rest = divmod(min(length, len(self)), BLOCK)
        return Prefix(self._blocks[:number], tuple(self._part(number)[:rest]))

    def fold(self, key: Hashable, empty: T, step: Callable[[T, array[int]], T]) -> T:
        """`step(empty, ids)`, for a `step` that can take the ids in parts and changes neither argument.

        Values near the end are kept under `key`, so that a prefix a little longer or shorter reads only its own end.
        """
        blocks = self._blocks
        done = next((count for count in range(len(blocks), 0, -1) if key in blocks[count - 1].folds), 0)
        value = blocks[done - 1].folds[key] if done else empty
        for count in range(max(len(blocks) - 1, done + 1), len(blocks) + 1):
            value = step(value, _joined(blocks[done:count]))
            blocks[count - 1].folds[key], done = value, count
        return step(value, array("I", self._rest))

    def _part(self, number: int) -> Sequence[int]:
        return self._blocks[number].ids if number < len(self._blocks) else self._rest


def _joined(blocks: Sequence[PrefixBlock]) -> array[int]:
    return array("I", b"".join([block.ids for block in blocks]))
