"""The experiments of `why` on a reply: each part's deletion, the search for a cause, and then a closer look."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.jobs.why.causes import LEAST_EFFECT, find_cause, most_experiments
from tokenwalk.engine.jobs.why.deletions import NOTHING, Deletion, Experiments
from tokenwalk.engine.jobs.why.parts import Divisible, Part, finer, split, unfinished_sentence
from tokenwalk.engine.jobs.why.result import Cause, Effect, WhyReply
from tokenwalk.engine.jobs.why.target import Target
from tokenwalk.engine.results.result import finite, made_by, scored
from tokenwalk.engine.runner.job import Progress, Run
from tokenwalk.engine.text.numbers import counted

MOST_FINER = 32  # parts within one part
_OPENED = 3  # parts whose own parts are measured unasked


class Ablation:
    def __init__(self, predictor: Predictor, source: Divisible, target: Target, parts: list[Part], by: str) -> None:
        self._predictor, self._target, self._parts, self._by = predictor, target, parts, by
        self._experiments = Experiments(predictor, source, target)
        self._cause: Deletion | None = None
        self._searched: Deletion | None = None  # the parts among which a cause was looked for
        self._inner: dict[Part, list[Part]] = {}
        # The lead-in always matters, and would drown the rest. It is the unfinished sentence, and its last word only
        # if no cause lies before that sentence.
        end = source.open_end
        sentence = end and unfinished_sentence(end)
        self._last_word = split(end, "word")[-1] if end and sentence else None
        self._lead_in = sentence if sentence and not all(map(sentence.holds, parts)) else self._last_word

    def run(self, *, finds_cause: bool, looks_closer: bool) -> Run[WhyReply]:
        if self._predictor.model.can.costly:
            self._predictor.warn(self._cost(finds_cause, looks_closer))
        yield from self._measure([NOTHING], "Reading")
        if finite(self._experiments.readings[NOTHING].value) is None:
            return self.result()
        # From the end, so that each text starts with what the model has just read.
        yield from self._measure([frozenset([part]) for part in reversed(self._parts)], f"Deleting each {self._by}")
        if finds_cause:
            yield from self._search()
        if finds_cause and not self._cause and self._by == "word" and self._lead_in != self._last_word:
            self._lead_in = self._last_word
            yield from self._search()
        for part in self._worth_opening() if looks_closer else ():
            self._inner[part] = finer(part, MOST_FINER)
            yield from self._measure([frozenset([each]) for each in reversed(self._inner[part])], "Looking closer")
        return self.result()

    def _cost(self, finds_cause: bool, looks_closer: bool) -> str:
        count, tokens = len(self._parts), len(self._target.tokens) + len(self._target.rival)
        searches = finds_cause * (1 + (self._by == "word" and self._lead_in != self._last_word))
        inner = sorted(len(finer(part, MOST_FINER)) for part in self._parts)[-_OPENED:] if looks_closer else []
        least, most = 1 + count, 1 + count + searches * most_experiments(count) + sum(inner)
        return (
            f"this scores {counted(tokens, 'token')} after {least:,} to {most:,} prompts, "
            f"which is about {least * tokens:,} to {most * tokens:,} requests if the server takes one for each token"
        )

    def _measure(self, deletions: Sequence[Deletion], what: str = "Looking for the cause") -> Run[list[float]]:
        for done, _ in enumerate(self._experiments.run(deletions), 1):
            yield Progress(what, done, len(deletions), partial=self.result)
        return [self._experiments.least_effect(each) for each in deletions]

    def _leads_in(self, part: Part) -> bool:
        """A turn or a passage that holds more than the lead-in is a part like any other."""
        return bool(self._lead_in and self._lead_in.holds(part))

    def _search(self) -> Run[None]:
        """The parts that speak against the target stay, or deleting them would hide what speaks for it."""
        others = (part for part in self._parts if not self._leads_in(part))
        if candidates := [part for part in others if self._size(frozenset([part])) > -LEAST_EFFECT]:
            self._cause = yield from find_cause(candidates, self._measure)
        self._searched = frozenset(candidates)

    def _worth_opening(self) -> list[Part]:
        sizes = {part: abs(self._size(frozenset([part]))) for part in self._parts}
        found = [part for part in sizes if sizes[part] >= LEAST_EFFECT and not (self._cause and self._leads_in(part))]
        return sorted(found, key=lambda part: -sizes[part])[:_OPENED]

    def _size(self, deletion: Deletion) -> float:
        effect = self._experiments.effect(deletion)
        return max(self._experiments.least_effect(deletion), 0.0) if effect is None else effect

    def _figures(self, deletion: Deletion) -> dict[str, Any]:
        """The fields that a part and a cause share."""
        if (without := self._experiments.readings.get(deletion)) is None:
            return {"effect": None}
        effect, size = self._experiments.effect(deletion), self._size(deletion)
        return {
            "effect": finite(effect),
            "effect_at_least": finite(size) if effect is None and size else None,
            "impossible": without.high == -math.inf,
            "_without": without,
            "_size": size,
        }

    def _described(self, parts: list[Part], *, is_inner: bool = False) -> tuple[Effect, ...]:
        totals, seen, described = Counter(part.text.strip() for part in parts), Counter[str](), []
        for part in parts:
            seen[text := part.text.strip()] += 1
            which = f" ({seen[text]} of {totals[text]})" if totals[text] > 1 else ""
            described.append(self._effect(part, which, is_inner=is_inner))
        return tuple(described)

    def _effect(self, part: Part, which: str, *, is_inner: bool) -> Effect:
        return Effect(
            text=part.text,
            turn=part.turn,
            offset=part.offset,
            tool=part.tool,
            **self._figures(frozenset([part])),
            lead_in=bool(self._last_word and self._last_word.holds(part)) if is_inner else self._leads_in(part),
            parts=() if is_inner else self._described(self._inner.get(part, []), is_inner=True),
            _part=part,
            _which=which,
        )

    def result(self) -> WhyReply:
        readings, cause, spell = self._experiments.readings, self._cause, self._predictor.vocabulary.spell
        indices = tuple(at for at, part in enumerate(self._parts) if cause and part in cause)
        return WhyReply(
            **made_by(self._predictor),
            **scored(readings[NOTHING].value),
            by=self._by,
            target=spell(self._target.tokens).decode(errors="replace"),
            rather_than=spell(self._target.rival).decode(errors="replace") or None,
            parts=self._described(self._parts),
            cause=Cause(parts=indices, **self._figures(cause)) if cause else None,
            _whole=readings[NOTHING],
            _bare=None if self._searched is None else readings[self._searched],
            _model=self._predictor.model.identity,
        )
