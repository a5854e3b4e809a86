"""A tree of texts in llama.cpp's cache, which knows only numbered sequences that can share their start.

A query goes on from the sequence that holds most of its text: in place if it extends that sequence, else in a copy.
A recurrent state cannot go back, so there every pass works on a copy, and the earlier states stay to go on from.
"""

from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tokenwalk.models.model import Query

LONGEST_PASS = 256  # tokens
_WORTH_A_PASS = 4  # tokens. A shorter start that two new texts share is computed for each, in one pass.
_WORTH_KEEPING = 16  # tokens of its own, from which a sequence is evicted by its age alone
_NONE = -1
Logits = bytearray  # of float32, which cross to the other process sooner than an array


class PassRow(NamedTuple):
    token: int
    position: int
    sequence: int
    wanted: bool  # whether its logits are


class Full(Exception):
    """The cache has no room for a pass, and is as it was."""


class Memory(Protocol):
    sequences: int
    cells: int  # tokens that it holds in all
    rewinds: bool  # false if a sequence has only its last state

    def earliest(self, sequence: int) -> int:
        """Return the shortest length that the sequence can go back to. A sliding window forgets its start."""
        ...

    def copy(self, source: int, target: int) -> None: ...

    def cut(self, sequence: int, length: int) -> None: ...

    def decode(self, rows: Sequence[PassRow]) -> list[Logits]: ...


def _repeated_rows(before: Query, query: Query) -> int:
    """Return how many of a query's first rows are those of the one before, as when phrases follow one prompt."""
    start = len(query.ids) - query.rows
    if start != len(before.ids) - before.rows or query.ids[:start] != before.ids[:start]:
        return 0
    return sum(takewhile(bool, map(eq, before.ids[start:], query.ids[start:])))


class Sequences:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self._tokens = np.full((memory.sequences, memory.cells + 1), _NONE, np.int32)
        self._length = np.zeros(memory.sequences, np.int64)  # with the rows of the next pass
        self._computed = np.zeros(memory.sequences, np.int64)  # without them
        self._own = np.zeros(memory.sequences, np.int64)  # tokens since it was copied, which evicting it loses
        self._used_at = np.zeros(memory.sequences, np.int64)
        self._clock = 0
        self._latest = 0  # the sequence that was last added to
        self._rows: list[PassRow] = []
        self._answers: list[Logits] = []

    def answer(self, queries: Sequence[Query]) -> list[Logits]:
        """Return logits for the queries' rows. Each text must fit the cache alone."""
        try:
            return self._answer(queries)
        except Full:
            return [logits for query in queries for logits in self._answer([query])]

    def _answer(self, queries: Sequence[Query]) -> list[Logits]:
        texts = [np.array(query.ids, np.int32) for query in queries]
        places: list[int] = []  # for each row of each query, the index of its answer
        count = 0  # of answers that have been asked for
        try:
            for index, (query, text) in enumerate(zip(queries, texts, strict=True)):
                repeated = _repeated_rows(queries[index - 1], query) if index else 0
                if repeated:
                    places += places[-queries[index - 1].rows :][:repeated]
                if not (rows := query.rows - repeated):
                    continue
                places += range(count, count + rows)
                count += rows
                asked = len(text) - rows
                if not self.memory.rewinds and index + 1 < len(texts):
                    self._save_state(text[:asked], texts[index + 1][: -queries[index + 1].rows])
                self._add(text, asked)
            self._run()
            return [self._answers[place] for place in places]
        except BaseException:
            for sequence in np.flatnonzero(self._length > self._computed).tolist():
                can_go_back = self.memory.rewinds and self.memory.earliest(sequence) <= self._computed[sequence]
                self._cut(sequence, int(self._computed[sequence]) if can_go_back else 0)
            raise
        finally:
            self._rows, self._answers = [], []

    def _save_state(self, text: NDArray[np.int32], following: NDArray[np.int32]) -> None:
        """Compute the start that two texts share on its own, so that both can go on from its state."""
        width = min(len(text), len(following))
        shared = int(np.append(text[:width] == following[:width], False).argmin())
        if shared >= _WORTH_A_PASS and shared - self._source(text[:shared])[1] >= _WORTH_A_PASS:
            self._add(text[:shared], shared)
            self._run()

    def _add(self, text: NDArray[np.int32], asked: int) -> None:
        """Give rows to the tokens that are not cached, and to those from index `asked` on, whose logits are wanted."""
        end = 0
        while end < len(text):
            if len(self._rows) == LONGEST_PASS:
                self._run()
            sequence = self._latest = self._resume(text[: max(asked, end)])
            start = int(self._length[sequence])
            wanted, end = max(asked, end), min(len(text), start + LONGEST_PASS - len(self._rows))
            tokens = enumerate(text[start:end].tolist(), start)
            self._rows += [PassRow(token, position, sequence, position >= wanted) for position, token in tokens]
            self._tokens[sequence, start:end] = text[start:end]
            self._length[sequence] = end
            self._own[sequence] += end - start
            asked = wanted

    def _source(self, text: NDArray[np.int32]) -> tuple[int, int]:
        """Return the sequence that can go on from the longest start of `text`, and the length of that start."""
        if self._length[self._latest] == len(text) > 0 and self._tokens[self._latest, : len(text)].data == text.data:
            return self._latest, len(text)  # a walk's next step, which needs no search
        live = np.flatnonzero(self._length)
        same = np.zeros((len(live), len(text) + 1), bool)
        np.equal(self._tokens[live, : len(text)], text, out=same[:, :-1])
        shared = same.argmin(axis=1)
        whole = shared == self._length[live]
        for index in np.argsort(-2 * shared - whole, kind="stable").tolist():
            sequence, length = int(live[index]), int(shared[index])
            if not length:
                break
            if whole[index] or (self.memory.rewinds and self.memory.earliest(sequence) <= length):
                return sequence, length
        return _NONE, 0

    def _resume(self, text: NDArray[np.int32]) -> int:
        """Return a sequence that holds as long a start of `text` as can be had, and nothing else."""
        source, length = self._source(text)
        self._clock += 1
        if source != _NONE:
            self._used_at[source] = self._clock
            is_waiting = self._length[source] > self._computed[source]
            if length == self._length[source] and (self.memory.rewinds or is_waiting):
                return source
            if length - self._computed[source] >= _WORTH_A_PASS:
                self._run()
                return self._resume(text)
            length = min(length, int(self._computed[source]))
        idle = self._idle()
        idle = idle[idle != source]
        if not len(idle):
            self._run()
            return self._resume(text)
        # Of the oldest quarter, the one that is cheapest to compute again. Siblings then evict no long branch.
        oldest = idle[: max(1, self.memory.sequences // 4)]
        target = int(oldest[np.minimum(self._own[oldest], _WORTH_KEEPING).argmin()])
        self._cut(target, 0)
        if length:
            self.memory.copy(source, target)
            self._tokens[target, :length] = text[:length]
            self._length[target] = self._computed[target] = length
            if length < self._computed[source]:
                self.memory.cut(target, length)
        self._used_at[target] = self._clock
        return target

    def _idle(self) -> NDArray[np.intp]:
        """Return the sequences with no row in the next pass: the empty ones, and then the least recently used."""
        order = np.argsort(self._used_at, kind="stable")
        return np.compress(self._length[order] == self._computed[order], order)

    def _cut(self, sequence: int, length: int) -> None:
        if self._length[sequence]:
            self.memory.cut(sequence, length)
        self._tokens[sequence, length : self._length[sequence]] = _NONE
        self._length[sequence] = self._computed[sequence] = length
        if not length:
            self._own[sequence] = self._used_at[sequence] = 0

    def _run(self) -> None:
        while self._rows:
            try:
                self._answers += self.memory.decode(self._rows)
            except Full:
                held = [sequence for sequence in self._idle().tolist() if self._length[sequence]]
                if not held:
                    raise
                for sequence in held[: 1 + len(held) // 4]:
                    self._cut(sequence, 0)
            else:
                self._rows = []
                self._computed[:] = self._length
