"""One key/value pool for a whole tree of texts.

Every token of every branch has a slot, and may see only the slots of its ancestors. But attention still works through
all the others, so a batch of many texts is spread over lanes, each with its own copy of the start that they share.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tokenwalk.models.model import Query
from tokenwalk.models.onnx.lane import ROOT, Buffer, Lane
from tokenwalk.models.onnx.machine import address_space
from tokenwalk.models.text.vocabulary import Ids

LONGEST_PASS = 256  # tokens
SPARE_SLOTS = 1024  # beyond the longest text, for the other branches
LANES = 8  # more would spend on reading their copies what they save
_AMPLE = 512 << 20  # bytes, past which the pool grows only as far as a long text needs
_SLOTS_FOR_A_ROW = 4  # that are worth copying, to reach a lane that has one row fewer
# Costs, in units of one row attending to one slot:
_READING = 16  # a pass reads a slot from memory
_MOVING = 100  # compacting moves a slot
_COMPACTING = 2000  # compacting a lane, however few slots move
Logits = NDArray[np.float32]


@dataclass
class Pass:
    """The tokens of one run of the model. In each lane they take the slots from its `firsts` on."""

    firsts: list[int]
    rows: list[list[int]]  # by lane
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    ancestors: list[int | list[int]] = field(default_factory=list)  # their slots, or the parent's place in `rows`
    wanted: list[int] = field(default_factory=list)  # rows

    def lanes(self) -> range:
        """Return the lanes from the first that has a token to the last."""
        busy = [lane for lane, rows in enumerate(self.rows) if rows]
        return range(busy[0], busy[-1] + 1)

    def visible(self) -> NDArray[np.bool_]:  # [lane, place, slot]
        lanes = [(self.firsts[lane], self.rows[lane]) for lane in self.lanes()]
        places, slots = max(len(rows) for _, rows in lanes), max(first + len(rows) for first, rows in lanes)
        visible = np.zeros((len(lanes), places, slots), bool)
        for seen, (first, rows) in zip(visible, lanes, strict=True):
            for place, row in enumerate(rows):
                if isinstance(ancestors := self.ancestors[row], int):
                    seen[place] = seen[ancestors]
                else:
                    seen[place, ancestors] = True
                seen[place, first + place] = True
        return visible


class Pool:
    def __init__(self, layers: int, heads: int, head_size: int, capacity: int, reserve: int = 0) -> None:
        """`capacity` must exceed the longest text by at least one slot. Only `focus` opens the `reserve` beyond it."""
        self.capacity = capacity + reserve  # of all lanes together, and of any one
        self._most = capacity
        self._usual = self._limit = min(capacity, _AMPLE // slot_bytes(layers, heads, head_size))  # slots in use
        padded = self.capacity + LONGEST_PASS  # a pass pads each lane to the most tokens that any has
        # Each lane maps room for all the slots, so under a limit they take at most a quarter of it.
        lanes = max(1, min(LANES, address_space() // 4 // (padded * slot_bytes(layers, heads, head_size))))
        self.buffers = [Buffer(lanes, heads, padded, head_size) for _ in range(2 * layers)]  # keys, values, keys…
        self._lanes = [Lane(number, self.buffers, self.capacity) for number in range(lanes)]
        self._clock = self._before = 0  # counts queries: so far, and before the last call
        self._focused = False

    def __len__(self) -> int:
        return sum(map(len, self._lanes))

    def answer(self, queries: Sequence[Query], run: Callable[[Pass], list[Logits]]) -> list[Logits]:
        """Return logits for the queries' rows, computing only the tokens that have no slot and those asked about."""
        answers: list[Logits] = []
        focused, self._focused, self._before = self._focused, False, self._clock
        self._usual = min(self._most, max([self._usual, *(len(query.ids) + SPARE_SLOTS for query in queries)]))
        self._limit = self.capacity if focused else self._usual
        plan = self._new_pass()

        def flush() -> None:
            nonlocal plan
            if plan.tokens:
                answers.extend(run(plan))
            for lane in self._lanes:
                lane.trim()
            plan = self._new_pass()

        try:
            lanes = self._route(queries, spread=focused)
            plan = self._new_pass()
            for query, lane in zip(queries, lanes, strict=True):
                ids = query.ids
                path, asked = self._use(lane, ids), len(ids) - query.rows
                position = min(len(path), asked)
                while position < len(ids):
                    if len(plan.tokens) == LONGEST_PASS or sum(plan.firsts) + len(plan.tokens) >= self._limit:
                        flush()
                        if len(self) >= self._limit:
                            self._compact(len(path))
                            plan, path = self._new_pass(), self._use(lane, ids)
                    first = plan.firsts[lane.number]
                    if position < len(path) and path[position] >= first:
                        row = plan.rows[lane.number][path[position] - first]
                    else:
                        row = self._add(plan, lane, path, ids[position], position)
                    if position >= asked:
                        plan.wanted.append(row)
                    position += 1
            flush()
        except Exception:
            for lane, first in zip(self._lanes, plan.firsts, strict=True):
                lane.forget(first)
            raise
        except BaseException:  # Ctrl+C can come between any two lines, even in the middle of compacting
            self.clear()
            raise
        return answers

    def focus(self) -> None:
        """The next call goes on from the texts of the last one, and may use the reserve. Other slots may be dropped.

        Every row attends over every slot of its lane, so they are dropped once that has cost as much as dropping them.
        """
        self._focused, crowded = True, len(self) + LONGEST_PASS > self.capacity
        for lane in self._lanes:
            kept = np.flatnonzero(lane.used_at[: len(lane)] > self._before)
            lane.wasted += (len(lane) - len(kept)) * (lane.rows + _READING)
            if crowded or lane.wasted > _COMPACTING + _MOVING * np.count_nonzero(kept != np.arange(len(kept))):
                try:
                    lane.keep(kept)
                except BaseException:
                    self.clear()
                    raise

    def clear(self) -> None:
        self._focused = False
        for lane in self._lanes:
            lane.clear()

    def _new_pass(self) -> Pass:
        return Pass(list(map(len, self._lanes)), [[] for _ in self._lanes])

    def _route(self, queries: Sequence[Query], *, spread: bool) -> list[Lane]:
        """Give each query the lane that knows most of its text or, to `spread` them, an emptier one with a copy."""
        chosen: list[Lane] = []
        for lane in self._lanes:
            lane.rows = 0
        for index, query in enumerate(queries):
            ids = query.ids
            known = [len(lane.path(ids)) for lane in self._lanes]
            most = max(known)
            lane = home = self._lanes[known.index(most)]
            if spread:
                if index and most < len(ids) and queries[index - 1].ids[: most + 1] == ids[: most + 1]:
                    lane = chosen[-1]  # which is about to compute more of this text
                else:
                    lane = min(self._lanes, key=lambda each: _SLOTS_FOR_A_ROW * each.rows - known[each.number])
                if missing := most - known[lane.number]:
                    if len(self) + missing + LONGEST_PASS <= self._limit:
                        lane.borrow(home, ids)
                    else:
                        lane = home
            lane.rows += max(len(ids) - most, query.rows)
            chosen.append(lane)
        return chosen

    def _use(self, lane: Lane, ids: Ids) -> list[int]:
        """Return the slots of the longest known start of `ids`, which count as just used."""
        path = lane.path(ids)
        self._clock += 1
        lane.used_at[path] = self._clock
        return path

    def _add(self, plan: Pass, lane: Lane, path: list[int], token: int, position: int) -> int:
        """Give the token a row. One that has a slot already is computed again for its logits, in a slot used once."""
        parent, first, row = path[position - 1] if position else ROOT, plan.firsts[lane.number], len(plan.tokens)
        plan.rows[lane.number].append(row)
        plan.tokens.append(token)
        plan.positions.append(position)
        plan.ancestors.append(parent - first if parent >= first else path[:position])
        if position < len(path):
            lane.add(None)
        else:
            path.append(lane.add((parent, token), self._clock))
        return row

    def _compact(self, latest: int) -> None:
        """Keep the `latest` path's slots and those used last, in half of the remaining room.

        An ancestor is used whenever its descendant is and has the lower slot, so it always outranks it.
        """
        used_at = np.concatenate([lane.used_at[: len(lane)] for lane in self._lanes])
        newest = np.argsort(-used_at, kind="stable")[: latest + (self._limit - latest) // 2]
        is_kept = np.zeros(len(used_at), bool)
        is_kept[newest] = used_at[newest] > 0
        ends = np.cumsum(list(map(len, self._lanes)))
        for lane, part in zip(self._lanes, np.split(is_kept, ends[:-1]), strict=True):
            lane.keep(np.flatnonzero(part))


def slot_bytes(layers: int, heads: int, head_size: int) -> int:
    return 2 * layers * heads * head_size * 4
