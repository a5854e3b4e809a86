"""Reading replies under two models, of which only one is loaded at a time.

An exact KL needs both whole distributions of a token. So the work goes in rounds: A reads until its distributions
fill a temporary file, and then B reads the same tokens against that file.
"""

import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, NamedTuple

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case, Start
from tokenwalk.engine.distribution import Distribution
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import GREEDY, Plan, Walk, draw_planned
from tokenwalk.engine.inputs.values import naming
from tokenwalk.engine.jobs.diff.drift import Shift, first_difference, shift
from tokenwalk.engine.results.report import Activity
from tokenwalk.engine.runner.batches import Batch, run_batches
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Progress, Run
from tokenwalk.models.errors import TokenwalkError, reason
from tokenwalk.models.model import Identity, Prediction
from tokenwalk.models.text.vocabulary import Ids

ROUND_BYTES = 1 << 30  # of A's distributions
_IN_MEMORY = 1 << 24  # bytes of them, up to which no file is made
_CASES_AT_ONCE = 32
_ROWS_AT_ONCE = 64  # distributions
_NOISE_CASES, _NOISE_TOKENS = 3, 32  # the noise floor is measured on the start of the first replies
_LONG_PASS = 80  # rows. llama.cpp's figures change from 64 on.


@dataclass
class Reading:
    """One case: its prompt as each model is given it, its reply, and what the models made of that so far."""

    case: Case
    start_a: Start
    start_b: Start
    reply: Ids | None = None  # None until A has drawn it
    shifts: list[Shift] = field(default_factory=list)
    reply_b: Ids | None = None  # the reply up to the first difference, and B's greedy text from there

    def plan(self, start: Start) -> Plan:
        return replace(self.case.plan_of_replies(start), sampler=GREEDY, chances=False)


class _Stretch(NamedTuple):
    """The tokens of a reply that fall in one round."""

    reading: Reading
    first: int
    tokens: Ids

    def passage(self, start: Start) -> tuple[Ids, int]:
        """The ids to read, and the index of the first that counts."""
        before = (*start.text.ids, *(self.reading.reply or ())[: self.first])
        return (*before, *self.tokens), len(before)


class ReplyReader:
    """Fills in the readings. With `shifts_only`, B draws no reply of its own and its noise is not measured."""

    def __init__(self, readings: Sequence[Reading], *, shifts_only: bool = False) -> None:
        self.identities: dict[str, Identity] = {}  # by side, "A" or "B"
        self.noise: list[Shift] = []  # B reading token by token, against B reading many tokens in a pass
        self._shifts_only = shifts_only
        self._done, self._total = 0, 3 * len(readings)  # each case is read by A, read by B, and drawn by B
        self._waiting = deque(readings)
        self._round: list[_Stretch] = []

    def run(self, a: Handle, b: Handle, keep: int | None) -> Run[None]:
        batches = [Batch[Reading](a, ()), Batch[Reading](b, ())]

        def work(predictor: Predictor, own: list[Batch[Reading]]) -> Iterator[Progress]:
            for batch in own:  # both, if the sides differ only in their prompts
                side, turn = ("A", self._under_a) if batch is batches[0] else ("B", self._under_b)
                self.identities[side] = predictor.model.identity
                for doing in turn(predictor, file):
                    yield Progress(Activity("Comparing", f"{side} {doing}"), self._done, self._total)

        while self._waiting:
            with SpooledTemporaryFile(_IN_MEMORY) as file:
                yield from run_batches(batches, work, keep=keep)

    def _under_a(self, predictor: Predictor, file: IO[bytes]) -> Iterator[str]:
        self._round, room = [], max(ROUND_BYTES // (4 * len(predictor.vocabulary)), 1)
        while self._waiting and room:
            some, stretches, finished = list(islice(self._waiting, _CASES_AT_ONCE)), [], 0
            yield from _draw_replies(predictor, [reading for reading in some if reading.reply is None])
            for reading in some:
                reply, first = reading.reply or (), len(reading.shifts)
                _check_length(predictor, reading, reading.start_a)
                stretches.append(stretch := _Stretch(reading, first, reply[first : first + room]))
                room -= len(stretch.tokens)
                if first + len(stretch.tokens) < len(reply):
                    break
                self._waiting.popleft()
                finished += 1
            self._round += stretches
            for distribution in predictor.read((s.passage(s.reading.start_a) for s in stretches), _ROWS_AT_ONCE):
                _write(file, distribution)
                yield "reads"
            self._done += finished

    def _under_b(self, predictor: Predictor, file: IO[bytes]) -> Iterator[str]:
        file.seek(0)
        for stretch in self._round:
            _check_length(predictor, stretch.reading, stretch.reading.start_b)
        if not self._shifts_only and not self.noise:
            yield from self._measure_noise(predictor)
        distributions = predictor.read((s.passage(s.reading.start_b) for s in self._round), _ROWS_AT_ONCE)
        finished = []
        for reading, _, tokens in self._round:
            for token in tokens:
                reading.shifts.append(shift(Distribution(pickle.load(file)), next(distributions), token))
                yield "reads"
            if len(reading.shifts) == len(reading.reply or ()):
                finished.append(reading)
                self._done += 1
        if not self._shifts_only:
            yield from _draw_other_replies(predictor, finished)
        self._done += len(finished)

    def _measure_noise(self, predictor: Predictor) -> Iterator[str]:
        for stretch in islice((each for each in self._round if each.tokens), _NOISE_CASES):
            ids, reply_start = stretch._replace(tokens=stretch.tokens[:_NOISE_TOKENS]).passage(stretch.reading.start_b)
            yield from _read_in_two_shapes(predictor, ids, reply_start, self.noise)


def _read_in_two_shapes(predictor: Predictor, ids: Ids, reply_start: int, shifts: list[Shift]) -> Iterator[str]:
    """Add to `shifts` the reply's tokens, as read one by one and as read in one long pass.

    Some kernels differ only in a long pass. So the end of the prompt is read in both ways too, and a short text is
    lengthened by tokens after its end, which nothing before them can see. A server shapes its own passes.
    """
    rows = 0 if predictor.model.can.costly else _LONG_PASS
    first, stepped = max(min(len(ids) - rows, reply_start), 1), []
    for index in range(first, len(ids)):
        (alone,) = predictor.read([(ids[: index + 1], index)])
        if index >= reply_start:
            stepped.append(alone)
        yield "steps"
    filler = ids[-1:] * (min(first + rows, predictor.model.context) - len(ids))
    together = islice(predictor.read([((*ids, *filler), first)]), reply_start - first, None)
    shifts.extend(map(shift, stepped, together, ids[reply_start:]))


def _check_length(predictor: Predictor, reading: Reading, start: Start) -> None:
    length = len(start.text.ids) + len(reading.reply or ())
    if not predictor.can_follow(length - bool(reading.reply)):  # a reply's last token is only predicted
        what = "the prompt and its reply have" if reading.reply else "the prompt has"
        with naming(reading.case.origin):
            raise predictor.too_long(length, f"under {predictor.model.identity.name} {what}")


def _write(file: IO[bytes], known: Distribution) -> None:
    try:
        pickle.dump(Prediction(known.logits, known.unseen, dict(known.placed), known.borrowed, known.caveat), file)
    except OSError as error:
        raise TokenwalkError(
            f"cannot keep A's distributions, up to {ROUND_BYTES >> 30} GB, in {gettempdir()}: {reason(error)}. "
            "Set TMPDIR to a folder with room"
        ) from None


def _draw_replies(predictor: Predictor, readings: list[Reading]) -> Iterator[str]:
    for reading in readings:
        _check_length(predictor, reading, reading.start_a)
    walks = [reading.plan(reading.start_a).walk(0) for reading in readings]
    yield from ("draws" for _ in draw_planned(predictor, walks))
    for reading, walk in zip(readings, walks, strict=True):
        reading.reply = tuple(walk.tokens)


def _draw_other_replies(predictor: Predictor, readings: list[Reading]) -> Iterator[str]:
    """B goes on from the token that it prefers at the first difference."""
    parted: list[tuple[Reading, Walk]] = []
    for reading in readings:
        index = first_difference(reading.shifts)
        if index is not None and (preferred := reading.shifts[index].top_b) is not None:
            plan = reading.plan(reading.start_b)
            if index >= plan.length:  # a reply that was given can be longer than those that are drawn
                plan = replace(plan, length=index + limits.DEFAULT_LENGTH)
            shared = [each.token for each in reading.shifts[:index]]
            walk = Walk(0, shared, data=bytearray(predictor.vocabulary.spell(shared)), plan=plan)
            walk.add(preferred, predictor.vocabulary, plan.length, plan.stops)
            parted.append((reading, walk))
    yield from ("draws" for _ in draw_planned(predictor, [walk for _, walk in parted if not walk.finish]))
    for reading in readings:  # only now, since a reading that has `reply_b` counts as finished
        reading.reply_b = reading.reply
    for reading, walk in parted:
        reading.reply_b = tuple(walk.tokens)
