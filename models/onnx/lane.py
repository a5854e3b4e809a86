"""One part of the key/value pool. A token attends over the slots of its own lane alone."""

import mmap

import numpy as np
from numpy.typing import NDArray

from tokenwalk.models.text.vocabulary import Ids

ROOT = -1
Link = tuple[int, int]  # a parent's slot, and a token


class Buffer:
    """One layer's keys or values, which take memory only page by page as they are written.

    NumPy's own zeros would ask for huge pages, and could not be given back.
    """

    def __init__(self, lanes: int, heads: int, slots: int, head_size: int) -> None:
        self._pages = mmap.mmap(-1, 4 * lanes * heads * slots * head_size, access=mmap.ACCESS_COPY)
        self.array = np.frombuffer(self._pages, np.float32).reshape(lanes, heads, slots, head_size)

    def keep(self, lane: int, settled: int, moving: NDArray[np.intp]) -> None:
        """Put the `moving` slots after the `settled` ones, and give back the memory of the rest."""
        lane_bytes, head_bytes, slot_bytes, _ = self.array.strides
        count = settled + len(moving)
        for number, head in enumerate(self.array[lane]):  # one head's copy stays in the CPU's cache
            head[settled:count] = head.take(moving, axis=0)
            start = lane * lane_bytes + number * head_bytes
            first_page, end_page = (
                -(-(start + count * slot_bytes) // mmap.PAGESIZE),
                (start + head_bytes) // mmap.PAGESIZE,
            )
            if first_page < end_page:
                self._pages.madvise(
                    mmap.MADV_DONTNEED, first_page * mmap.PAGESIZE, (end_page - first_page) * mmap.PAGESIZE
                )


class Lane:
    """A tree of texts. The attention operator is causal by slot, so a parent's slot always precedes its child's."""

    def __init__(self, number: int, buffers: list[Buffer], capacity: int) -> None:
        self.number, self._buffers = number, buffers
        self.used_at = np.zeros(capacity, np.int64)  # by slot; 0 for one that is not needed again
        self.rows = 0  # computed in the last call
        self.wasted = 0  # the cost of attending to slots out of focus, since the last were dropped
        self._links: list[Link | None] = []  # by slot; None for a slot used once
        self._slots: dict[Link, int] = {}

    def __len__(self) -> int:
        return len(self._links)

    def path(self, ids: Ids) -> list[int]:
        """Return the slots of the longest known start of `ids`."""
        path, slot, find = [], ROOT, self._slots.get
        for token in ids:
            if (slot := find((slot, token), ROOT)) == ROOT:
                break
            path.append(slot)
        return path

    def add(self, link: Link | None, used_at: int = 0) -> int:
        slot = len(self._links)
        self._links.append(link)
        self.used_at[slot] = used_at
        if link:
            self._slots[link] = slot
        return slot

    def borrow(self, other: "Lane", ids: Ids) -> None:
        """Copy the slots that the other lane has for `ids`, and this one lacks."""
        path, first = self.path(ids), len(self)
        missing, parent = other.path(ids)[len(path) :], path[-1] if path else ROOT
        for buffer in self._buffers:
            buffer.array[self.number, :, first : first + len(missing)] = buffer.array[other.number].take(
                missing, axis=1
            )
        for token in ids[len(path) : len(path) + len(missing)]:
            parent = self.add((parent, token))

    def forget(self, first: int) -> None:
        for link in self._links[first:]:
            if link:
                del self._slots[link]
        del self._links[first:]

    def trim(self) -> None:
        """Free the last slots, as far as they were used once."""
        while self._links and self._links[-1] is None:
            self._links.pop()

    def clear(self) -> None:
        self._links, self._slots, self.wasted = [], {}, 0

    def keep(self, kept: NDArray[np.intp]) -> None:
        """Drop all other slots. `kept` is in order, and holds the ancestors of all that it holds."""
        self.wasted = 0
        if len(kept) == len(self):
            return
        settled = int(np.count_nonzero(kept == np.arange(len(kept))))
        for buffer in self._buffers:
            buffer.keep(self.number, settled, kept[settled:])
        self.used_at[: len(kept)] = self.used_at[kept]
        moved = {old: new for new, old in enumerate(kept.tolist())} | {ROOT: ROOT}
        links = [(moved[link[0]], link[1]) for old in kept if (link := self._links[old])]
        self._links = list(links)
        self._slots = {link: slot for slot, link in enumerate(links)}
