"""The experiments of `why` on a reply: each part's deletion, the search for a cause, and then a closer look."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.jobs.why.causes import LEAST_EFFECT, MOST_PARTS, find_cause, most_experiments
from tokenwalk.engine.jobs.why.deletions import NOTHING, Deletion, Experiments
from tokenwalk.engine.jobs.why.parts import (
    HOLD_SENTENCES,
    Divisible,
    Part,
    finer,
    sentences_in,
    split,
    unfinished_sentence,
)
from tokenwalk.engine.jobs.why.reply_result import Effect, WhyReply
from tokenwalk.engine.jobs.why.result import Cause
from tokenwalk.engine.jobs.why.target import Target
from tokenwalk.engine.results.result import finite, made_by, scored
from tokenwalk.engine.runner.job import Progress, Run
from tokenwalk.engine.text.numbers import counted

MOST_FINER = 32  # parts within one part
_OPENED = 3  # sentences whose words are measured by default


class Ablation:
    """Measures what the deletion of each part does to the target. `by` names what the parts are."""

    def __init__(self, predictor: Predictor, source: Divisible, target: Target, parts: list[Part], by: str) -> None:
        self._predictor, self._target, self._parts, self._by = predictor, target, parts, by
        self._experiments = Experiments(predictor, source, target)
        self._cause: Deletion | None = None
        self._cause_sentences: Deletion | None = None  # within a cause of paragraphs
        self._searched: Deletion | None = None  # the parts among which a cause was looked for
        self._inner: dict[Part, list[Part]] = {}
        self._work_done = self._work_later = 0  # in characters that the model reads; the latter is a guess
        self._early_answer = ""
        end = source.open_end
        self._last_sentence = end and unfinished_sentence(end)
        self._last_word = split(end, "word")[-1] if end and self._last_sentence else None
        self._lead_ins = self._choose_lead_ins()
        self._lead_in = self._lead_ins[0]

    def _choose_lead_ins(self) -> list[Part | None]:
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

    def run(self, *, finds_cause: bool, looks_closer: bool) -> Run[WhyReply]:
        if self._predictor.model.can.costly:
            self._predictor.warn(self._requests_needed(finds_cause, looks_closer))
        yield Progress("Reading the prompt")
        self._experiments.run(NOTHING)
        if finite(self._experiments.readings[NOTHING].value) is None:
            return self.result()
        search_work = finds_cause * sum(self._experiments.work(frozenset(self._parts) - {part}) for part in self._parts)
        closer_work = looks_closer * self._guess_closer_look()
        self._work_later = search_work + closer_work
        yield from self._measure_each(self._parts)
        self._work_later = closer_work
        for lead_in in self._lead_ins if finds_cause else ():
            if not self._cause:
                self._lead_in = lead_in
                self._searched, self._cause = yield from self._search(self._parts)
        if looks_closer:
            yield from self._look_closer()
        return self.result()

    def _look_closer(self) -> Run[None]:
        """From paragraphs to the sentences of the cause, and from sentences to the words of those that matter."""
        chosen = self._strongest(self._parts)
        if self._by in HOLD_SENTENCES:
            paragraphs = [part for part in self._parts if part in (self._cause or chosen[:1])]
            if self._cause:
                self._early_answer = f"{self.result().conclusion()} Now its sentences are tried."
            self._work_later //= 2
            sentences = yield from self._open_paragraphs(paragraphs)
            chosen = self._strongest([each for each in sentences if each in (self._cause_sentences or sentences)])
            chosen = chosen if self._cause_sentences else chosen[:1]
        self._work_later = 0
        self._inner |= {part: finer(part, MOST_FINER) for part in chosen}
        yield from self._measure_each([each for part in chosen for each in self._inner[part]])

    def _open_paragraphs(self, paragraphs: list[Part]) -> Run[list[Part]]:
        """Measure their sentences, and narrow a cause down to some of those. Return the sentences."""
        within = {paragraph: sentences_in(paragraph, MOST_FINER) for paragraph in paragraphs}
        self._inner |= {paragraph: found for paragraph, found in within.items() if len(found) > 1}
        sentences = [sentence for found in within.values() for sentence in found]
        yield from self._measure_each(sentences)
        if self._cause and sentences != paragraphs:
            _, self._cause_sentences = yield from self._search(sentences, is_narrowing=True)
        return sentences

    def _search(self, parts: list[Part], *, is_narrowing: bool = False) -> Run[tuple[Deletion, Deletion | None]]:
        """Return the parts that could be a cause, and the cause among them.

        The parts that speak against the target stay, or deleting them would hide what speaks for it.
        """
        others = (part for part in parts if not self._leads_in(part))
        candidates = [part for part in others if self._size(frozenset([part])) > -LEAST_EFFECT]
        if not candidates:
            return NOTHING, None
        return frozenset(candidates), (yield from find_cause(candidates, self._measure, is_narrowing=is_narrowing))

    def _measure_each(self, parts: Sequence[Part]) -> Run[None]:
        """From the end, so that each text starts with what the model has just read."""
        yield from self._measure([frozenset([part]) for part in reversed(parts)])

    def _measure(self, deletions: Sequence[Deletion]) -> Run[list[float]]:
        experiments = self._experiments
        work = {each: experiments.work(each) for each in deletions if each not in experiments.readings}
        total = self._work_done + sum(work.values()) + self._work_later
        for deletion in work:
            found, self._early_answer = self._early_answer, ""
            yield Progress("Deleting parts", self._work_done, total, self._result_so_far, found=found)
            experiments.run(deletion)
            self._work_done += work[deletion]
        return [experiments.least_effect(each) for each in deletions]

    def _guess_closer_look(self) -> int:
        """Its work, if it opens parts of the usual size in the middle of the prompt."""
        middle = self._parts[len(self._parts) // 2]
        sentences = sentences_in(middle, MOST_FINER)
        words = len(finer(sentences[-1], MOST_FINER))
        deletions = 2 * len(sentences) + words if self._by in HOLD_SENTENCES else 2 * words
        return deletions * self._experiments.work(frozenset([middle]))

    def _requests_needed(self, finds_cause: bool, looks_closer: bool) -> str:
        count, tokens = len(self._parts), len(self._target.tokens) + len(self._target.rival)
        least = 1 + count
        most = least + finds_cause * len(self._lead_ins) * most_experiments(count)
        if looks_closer and self._by in HOLD_SENTENCES:
            sentences = sum(sorted(len(sentences_in(part, MOST_FINER)) for part in self._parts)[-MOST_PARTS:])
            most += sentences + most_experiments(sentences) + _OPENED * MOST_FINER
        elif looks_closer:
            most += sum(sorted(len(finer(part, MOST_FINER)) for part in self._parts)[-_OPENED:])
        return (
            f"this scores {counted(tokens, 'token')} after {least:,} to {most:,} prompts, "
            f"which is about {least * tokens:,} to {most * tokens:,} requests if the server takes one for each token"
        )

    def _leads_in(self, part: Part) -> bool:
        """A turn or a passage that holds more than the lead-in is a part like any other."""
        return bool(self._lead_in and self._lead_in.holds(part))

    def _strongest(self, parts: list[Part]) -> list[Part]:
        sizes = {part: abs(self._size(frozenset([part]))) for part in parts}
        found = [part for part in sizes if sizes[part] >= LEAST_EFFECT and not (self._cause and self._leads_in(part))]
        return sorted(found, key=lambda part: -sizes[part])[:_OPENED]

    def _size(self, deletion: Deletion) -> float:
        effect = self._experiments.effect(deletion)
        return max(self._experiments.least_effect(deletion), 0.0) if effect is None else effect

    def _effect_fields(self, deletion: Deletion) -> dict[str, Any]:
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

    def _effects(self, parts: list[Part], *, is_inner: bool = False) -> tuple[Effect, ...]:
        totals, seen, effects = Counter(part.text.strip() for part in parts), Counter[str](), []
        for part in parts:
            seen[text := part.text.strip()] += 1
            which = f" ({seen[text]} of {totals[text]})" if totals[text] > 1 else ""
            effects.append(self._effect(part, which, is_inner=is_inner))
        return tuple(effects)

    def _effect(self, part: Part, which: str, *, is_inner: bool) -> Effect:
        ends_the_text = part == self._last_sentence or bool(self._last_word and self._last_word.holds(part))
        return Effect(
            text=part.text,
            turn=part.turn,
            offset=part.offset,
            tool=part.tool,
            **self._effect_fields(frozenset([part])),
            lead_in=ends_the_text if is_inner else self._leads_in(part),
            parts=self._effects(self._inner.get(part, []), is_inner=True),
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

    def _result_so_far(self) -> WhyReply:
        return self.result(is_partial=True)

    def result(self, *, is_partial: bool = False) -> WhyReply:
        experiments, effects = self._experiments, self._effects(self._parts)

        def text_of(tokens: Sequence[int]) -> str:
            return self._predictor.vocabulary.spell(tokens).decode(errors="replace")

        sentences = self._cause_among(effects, self._cause_sentences) if self._cause_sentences else None
        preferred = experiments.preferred
        return WhyReply(
            **made_by(self._predictor),
            **scored(experiments.readings[NOTHING].value),
            by=self._by,
            target=text_of(self._target.tokens),
            rather_than=text_of(self._target.rival) or None,
            unlucky=preferred is not None,
            preferred=text_of(preferred.tokens) if preferred else None,
            parts=effects,
            cause=self._cause_among(effects, self._cause, sentences) if self._cause else None,
            partial=is_partial,
            _preferred_by=preferred.lead if preferred else 0.0,
            _whole=experiments.readings[NOTHING],
            _without_candidates=None if self._searched is None else experiments.readings[self._searched],
            _model=self._predictor.model.identity,
        )
