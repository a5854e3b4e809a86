"""The experiments of `why` on a reply: each part's deletion, the search for a cause, and then a closer look."""

from collections.abc import Sequence
from functools import partial

from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.jobs.why.causes import CERTAIN, ENOUGH, LEAST_EFFECT, MOST_PARTS, find_cause, most_experiments
from tokenwalk.engine.jobs.why.deletions import NOTHING, Deletion, Experiments
from tokenwalk.engine.jobs.why.findings import Findings
from tokenwalk.engine.jobs.why.parts import HOLD_SENTENCES, Divisible, PromptPart, finer, sentences_in
from tokenwalk.engine.jobs.why.reply_result import WhyReply
from tokenwalk.engine.jobs.why.target import Target
from tokenwalk.engine.results.result import finite
from tokenwalk.engine.runner.job import Progress, Run
from tokenwalk.engine.text.numbers import counted

MOST_FINER = 32  # parts within one part
_OPENED = 3  # sentences whose words are measured by default
_WORTH_SCREENING = 1500  # characters that the model would read again for each sentence and word
_WORDS_CONFIRMED = 2
_MINOR = 1 / 4  # of the strongest effect


class Ablation:
    """Measures what the deletion of each part does to the target. `by` names what the parts are."""

    def __init__(
        self, predictor: Predictor, source: Divisible, target: Target, parts: list[PromptPart], by: str
    ) -> None:
        self._predictor, self._target, self._parts, self._by = predictor, target, parts, by
        self._experiments = Experiments(predictor, source, target)
        self._found = Findings(predictor, self._experiments, source, target, parts, by)
        self._work_done = self._work_later = 0  # in characters that the model reads; the latter is a guess
        self._early_answer = ""

    def run(self, *, finds_cause: bool, looks_closer: bool) -> Run[WhyReply]:
        if self._predictor.model.can.costly:
            self._predictor.warn(self._requests_needed(finds_cause, looks_closer))
        yield Progress("Reading the prompt")
        self._experiments.run(NOTHING)
        if finite(self._experiments.scores[NOTHING].value) is None:
            return self._found.result()
        search_work = finds_cause * sum(self._experiments.work(frozenset(self._parts) - {part}) for part in self._parts)
        closer_work = looks_closer * self._guess_closer_look()
        self._work_later = search_work + closer_work
        yield from self._measure_each(self._parts)
        self._work_later = closer_work
        # The last paragraph often asks the question, and must not be named before a fact that is stated twice.
        is_quick = self._by == "paragraph" and self._parts[-1] not in self._strongest(self._parts)
        for lead_in in self._found.lead_ins if finds_cause else ():
            if not self._found.cause:
                self._found.lead_in = lead_in
                candidates = self._candidates(self._parts)
                self._found.cause = yield from self._search(candidates, is_quick=is_quick)
                self._found.searched = frozenset(candidates)
        if looks_closer:
            yield from self._look_closer()
        return self._found.result()

    def _look_closer(self) -> Run[None]:
        """From paragraphs to the sentences of the cause, and from sentences to the words of those that matter."""
        if self._by not in HOLD_SENTENCES:
            yield from self._measure_words(self._strongest(self._parts))
            return
        paragraphs = [part for part in self._parts if part in (self._found.cause or self._strongest(self._parts)[:1])]
        within = {paragraph: sentences_in(paragraph, MOST_FINER) for paragraph in paragraphs}
        self._found.inner |= {paragraph: found for paragraph, found in within.items() if len(found) > 1}
        sentences = [sentence for found in within.values() for sentence in found]
        if self._found.cause and sentences != paragraphs:
            self._early_answer = f"{self._found.result().conclusion()} Now its sentences are tried."
            is_slow = self._experiments.work(self._found.cause) > _WORTH_SCREENING
            if is_slow and (yield from self._narrow_by_screening(self._found.cause, sentences)):
                return
            yield from self._measure_each(sentences)
            self._found.cause_sentences = yield from self._search(self._candidates(sentences), is_quick=True)
        yield from self._measure_each(sentences)
        chosen = self._strongest([each for each in sentences if each in (self._found.cause_sentences or sentences)])
        yield from self._measure_words(chosen if self._found.cause_sentences else chosen[:1])

    def _measure_words(self, sentences: list[PromptPart]) -> Run[None]:
        self._work_later = 0
        self._found.inner |= {sentence: finer(sentence, MOST_FINER) for sentence in sentences}
        yield from self._measure_each([word for sentence in sentences for word in self._found.inner[sentence]])

    def _narrow_by_screening(self, cause: Deletion, sentences: list[PromptPart]) -> Run[bool]:
        """Try sentences and words in a short prompt, which lacks whatever changes little.

        Only those that matter there are then measured in the whole prompt, so every figure that is shown is the whole
        prompt's. Return whether those figures bear the screening out.
        """
        background = self._idle(self._parts, NOTHING) - cause
        self._work_later = (1 + _WORDS_CONFIRMED) * self._experiments.work(cause)
        yield from self._measure([background])
        yield from self._measure_each(sentences, background)
        found = yield from self._search(self._candidates(sentences, background), background, is_quick=True)
        if not found:
            return False
        if len(found) > 1:
            found = yield from self._without_needless(found, cause)
        words: list[PromptPart] = []
        if len(found) == 1:
            (sentence,) = found
            words = yield from self._screen_words(sentence, background | (self._idle(sentences, background) - found))
        self._work_later = 0
        yield from self._measure_each(words)
        (effect,) = yield from self._measure([found])
        if effect < min(self._experiments.least_effect(cause), CERTAIN) / 2:
            return False
        self._found.cause_sentences = found
        return True

    def _without_needless(self, sentences: Deletion, cause: Deletion) -> Run[Deletion]:
        """One of the sentences, if in the whole prompt it alone accounts for the cause; or else all of them."""
        ordered = sorted(sentences, key=lambda sentence: (sentence.turn or 0, sentence.offset))
        yield from self._measure_each(ordered)
        strongest = max(ordered, key=lambda sentence: self._effect_of(sentence, NOTHING))
        is_enough = self._effect_of(strongest, NOTHING) >= ENOUGH * min(self._experiments.least_effect(cause), CERTAIN)
        return frozenset([strongest]) if is_enough else sentences

    def _screen_words(self, sentence: PromptPart, background: Deletion) -> Run[list[PromptPart]]:
        """Return the sentence's words that matter most in the prompt without the `background`, in their order."""
        words = self._found.inner[sentence] = finer(sentence, MOST_FINER)
        yield from self._measure([background])
        yield from self._measure_each(words, background)
        idle = self._idle(words, background)
        strongest = [word for word in self._strongest(words, background) if word not in idle]
        return sorted(strongest[:_WORDS_CONFIRMED], key=words.index)

    def _idle(self, parts: list[PromptPart], background: Deletion) -> Deletion:
        """Those that speak little for the target beside the strongest, and not against it.

        The prompt's last part often asks the question, so it is never idle.
        """
        others = (part for part in self._candidates(parts, background) if not part.holds(self._parts[-1]))
        effects = {part: min(self._effect_of(part, background), CERTAIN) for part in others}
        least = max(LEAST_EFFECT, _MINOR * max(effects.values(), default=0))
        return frozenset(part for part in effects if effects[part] < least)

    def _candidates(self, parts: list[PromptPart], background: Deletion = NOTHING) -> list[PromptPart]:
        """Those that could be a cause. Deleting a part that speaks against the target would hide what speaks for it."""
        others = (part for part in parts if not self._found.leads_in(part))
        return [part for part in others if self._effect_of(part, background) > -LEAST_EFFECT]

    def _search(
        self, candidates: list[PromptPart], background: Deletion = NOTHING, *, is_quick: bool
    ) -> Run[Deletion | None]:
        if not candidates:
            return None
        return (yield from find_cause(candidates, partial(self._measure, background=background), is_quick=is_quick))

    def _measure_each(self, parts: Sequence[PromptPart], background: Deletion = NOTHING) -> Run[None]:
        """From the end, so that each text starts with what the model has just read."""
        yield from self._measure([frozenset([part]) for part in reversed(parts)], background)

    def _measure(self, deletions: Sequence[Deletion], background: Deletion = NOTHING) -> Run[list[float]]:
        """Return the effect of each deletion, in the prompt without the `background`, which has been measured."""
        experiments = self._experiments
        new = [each for each in deletions if each | background not in experiments.scores]
        work = {each: experiments.work(each, background) for each in new}
        total = self._work_done + sum(work.values()) + self._work_later
        for deletion in work:
            found, self._early_answer = self._early_answer, ""
            yield Progress("Deleting parts", self._work_done, total, self._found.result_so_far, found=found)
            experiments.run(deletion | background)
            self._work_done += work[deletion]
        return [experiments.least_effect(each, background) for each in deletions]

    def _guess_closer_look(self) -> int:
        """Its work, if it opens parts of the usual size in the middle of the prompt."""
        middle = self._parts[len(self._parts) // 2]
        sentences = sentences_in(middle, MOST_FINER)
        words = len(finer(sentences[-1], MOST_FINER))
        work = self._experiments.work(frozenset([middle]))
        if self._by not in HOLD_SENTENCES:
            return 2 * words * work
        if work > _WORTH_SCREENING:
            return (len(sentences) + words) * len(middle.text) // 2 + (2 + _WORDS_CONFIRMED) * work
        return (len(sentences) + words) * work

    def _requests_needed(self, finds_cause: bool, looks_closer: bool) -> str:
        count, tokens = len(self._parts), len(self._target.tokens) + len(self._target.rival)
        least = 1 + count
        most = least + finds_cause * len(self._found.lead_ins) * most_experiments(count)
        if looks_closer and self._by in HOLD_SENTENCES:
            sentences = sum(sorted(len(sentences_in(part, MOST_FINER)) for part in self._parts)[-MOST_PARTS:])
            most += 2 * (1 + sentences + most_experiments(sentences)) + (1 + _OPENED) * MOST_FINER
        elif looks_closer:
            most += sum(sorted(len(finer(part, MOST_FINER)) for part in self._parts)[-_OPENED:])
        return (
            f"this scores {counted(tokens, 'token')} after {least:,} to {most:,} prompts, "
            f"which is about {least * tokens:,} to {most * tokens:,} requests if the server takes one for each token"
        )

    def _strongest(self, parts: list[PromptPart], background: Deletion = NOTHING) -> list[PromptPart]:
        """The few whose deletion changes most, either way. The lead-in is among them only if there is no cause."""
        others = (part for part in parts if not (self._found.cause and self._found.leads_in(part)))
        sizes = {part: abs(self._effect_of(part, background)) for part in others}
        return sorted((part for part in sizes if sizes[part] >= LEAST_EFFECT), key=lambda part: -sizes[part])[:_OPENED]

    def _effect_of(self, part: PromptPart, background: Deletion) -> float:
        return self._experiments.certain_effect(frozenset([part]), background)
