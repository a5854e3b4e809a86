"""What `why` has found out about a reply so far, and the result that is made of it."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.jobs.why.deletions import NOTHING, Deletion, Experiments
from tokenwalk.engine.jobs.why.parts import (
    Divisible,
    PromptPart,
    split,
    unfinished_sentence,
)
from tokenwalk.engine.jobs.why.reply_result import Effect, WhyReply
from tokenwalk.engine.jobs.why.result import Cause
from tokenwalk.engine.jobs.why.target import Target
from tokenwalk.engine.results.result import finite, made_by, scored


class Findings:
    """The ablation fills these in as it goes, and a result can be made of them at any time."""

    def __init__(
        self,
        predictor: Predictor,
        experiments: Experiments,
        source: Divisible,
        target: Target,
        parts: list[PromptPart],
        by: str,
    ) -> None:
        self._predictor, self._experiments, self._target = predictor, experiments, target
        self._parts, self._by = parts, by
        self.cause: Deletion | None = None
        self.cause_sentences: Deletion | None = None  # within a cause of paragraphs
        self.searched: Deletion | None = None  # the parts among which a cause was looked for
        self.inner: dict[PromptPart, list[PromptPart]] = {}  # the sentences or words of the parts that were opened
        end = source.open_end
        self._last_sentence = end and unfinished_sentence(end)
        self._last_word = split(end, "word")[-1] if end and self._last_sentence else None
        self.lead_ins = self._choose_lead_ins()
        self.lead_in = self.lead_ins[0]

    def _choose_lead_ins(self) -> list[PromptPart | None]:
        """The text that the reply goes on from always matters and would drown the rest, so it is not searched.

        The second of these is tried only if no cause lies before the first.
        """
        sentence, last = self._last_sentence, self._parts[-1]
        if not sentence or all(map(sentence.holds, self._parts)):
            return [self._last_word]
        if self._by == "word":
            return list(dict.fromkeys([sentence, self._last_word]))
        if self._by == "paragraph" and len(self._parts) > 1 and last != sentence and last.holds(sentence):
            return [last, sentence]
        return [sentence]

    def leads_in(self, part: PromptPart) -> bool:
        """A turn or a passage that holds more than the lead-in is a part like any other."""
        return bool(self.lead_in and self.lead_in.holds(part))

    def _effect_fields(self, deletion: Deletion) -> dict[str, Any]:
        """The fields that a part and a cause share."""
        if (without := self._experiments.scores.get(deletion)) is None:
            return {"effect": None}
        effect, size = self._experiments.effect(deletion), self._experiments.certain_effect(deletion)
        return {
            "effect": finite(effect),
            "effect_at_least": finite(size) if effect is None and size else None,
            "impossible": without.high == -math.inf,
            "_without": without,
            "_size": size,
        }

    def _effects(self, parts: list[PromptPart], *, is_inner: bool = False) -> tuple[Effect, ...]:
        """A part's own sentences or words are given only if they were measured."""
        totals, seen, effects = Counter(part.text.strip() for part in parts), Counter[str](), []
        for part in parts:
            seen[text := part.text.strip()] += 1
            which = f" ({seen[text]} of {totals[text]})" if totals[text] > 1 else ""
            effects.append(self._effect(part, which, is_inner=is_inner))
        return tuple(each for each in effects if each._without or not is_inner)

    def _effect(self, part: PromptPart, which: str, *, is_inner: bool) -> Effect:
        ends_the_text = part == self._last_sentence or bool(self._last_word and self._last_word.holds(part))
        return Effect(
            text=part.text,
            turn=part.turn,
            offset=part.offset,
            tool=part.tool,
            **self._effect_fields(frozenset([part])),
            lead_in=ends_the_text if is_inner else self.leads_in(part),
            parts=self._effects(self.inner.get(part, []), is_inner=True),
            _part=part,
            _which=which,
        )

    def _cause_among(self, effects: Sequence[Effect], cause: Deletion, sentences: Cause | None = None) -> Cause:
        """`cause` holds some of these parts, or sentences of them."""
        members = [
            (index, each)
            for index, effect in enumerate(effects)
            for each in (effect, *effect.parts)
            if each._part in cause
        ]
        return Cause(
            parts=tuple(index for index, _ in members),
            texts=tuple(each.text for _, each in members),
            **self._effect_fields(cause),
            sentences=sentences,
            _members=tuple(each for _, each in members),
        )

    def result_so_far(self) -> WhyReply:
        return self.result(is_partial=True)

    def result(self, *, is_partial: bool = False) -> WhyReply:
        experiments, effects = self._experiments, self._effects(self._parts)

        def text_of(tokens: Sequence[int]) -> str:
            return self._predictor.vocabulary.spell(tokens).decode(errors="replace")

        sentences = self._cause_among(effects, self.cause_sentences) if self.cause_sentences else None
        preferred = experiments.preferred
        return WhyReply(
            **made_by(self._predictor),
            **scored(experiments.scores[NOTHING].value),
            by=self._by,
            target=text_of(self._target.tokens),
            rather_than=text_of(self._target.rival) or None,
            unlucky=preferred is not None,
            preferred=text_of(preferred.tokens) if preferred else None,
            parts=effects,
            cause=self._cause_among(effects, self.cause, sentences) if self.cause else None,
            partial=is_partial,
            _preferred_by=preferred.lead if preferred else 0.0,
            _whole=experiments.scores[NOTHING],
            _without_candidates=None if self.searched is None else experiments.scores[self.searched],
            _model=self._predictor.model.identity,
        )
