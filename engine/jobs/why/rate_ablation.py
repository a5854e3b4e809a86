"""The experiments of `why` on a pass rate: walks from the whole prompt, and from the prompt without each part."""

from collections import Counter
from collections.abc import Callable, Sequence

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.defaults import sampler_line
from tokenwalk.engine.counting.counter import Counting
from tokenwalk.engine.counting.records import StopReason
from tokenwalk.engine.counting.spending import Spending
from tokenwalk.engine.counting.trials import Counted, RateFields, SuiteTrial, Trial, rate_fields, unfinished
from tokenwalk.engine.counting.verdicts import compared, matters, with_verdict
from tokenwalk.engine.jobs.why.parts import HOLD_SENTENCES, PromptPart, sentences_in
from tokenwalk.engine.jobs.why.rate_result import CaseWithout, RatedPart, WhyRate
from tokenwalk.engine.jobs.why.shared_text import SharedText
from tokenwalk.engine.runner.batches import Batch, run_batches
from tokenwalk.engine.runner.job import Run
from tokenwalk.models.model import Backend

_MOST_SENTENCES = 16  # within the paragraph that is opened


class RateAblation:
    """Every version of the prompt gets the same noise, so a deletion that does nothing changes no walk."""

    def __init__(
        self,
        shared: SharedText,
        parts: list[PromptPart],
        by: str,
        *,
        has_cases: bool,
        seed: int,
        model: Backend,
        spending: Spending,
    ) -> None:
        self._shared, self._parts, self._by, self._has_cases = shared, parts, by, has_cases
        self._seed, self._model, self._spending = seed, model, spending
        self._trials: dict[
            PromptPart | None, list[Trial | None]
        ] = {}  # by the deleted part, for each case as it finishes
        self._inner: dict[PromptPart, list[PromptPart]] = {}

    def run(
        self, counting_of: Callable[[list[list[Case]]], Counting], *, keep: int | None, looks_closer: bool
    ) -> Run[WhyRate]:
        """`counting_of` prepares the walks of some versions of the cases."""

        def count(parts: Sequence[PromptPart | None], found: str = "") -> Run[None]:
            counting = counting_of([self._shared.cases_without(part) if part else self._shared.cases for part in parts])
            self._trials.update(zip(parts, counting.trials.values(), strict=True))
            batches: list[Batch[Case]] = list(counting.trials)
            for progress in run_batches(batches, counting.work, keep=keep):
                so_far = self._result_so_far if any(self._trials[None]) else None
                yield progress._replace(partial=so_far, found=found)
                found = ""

        yield from count([None, *self._parts])
        coarse = self.result()
        if looks_closer and self._by in HOLD_SENTENCES and (named := coarse.harmful() or coarse.needed()):
            paragraph = named[0]._part
            if len(sentences := sentences_in(paragraph, _MOST_SENTENCES)) > 1:
                self._inner[paragraph] = sentences
                yield from count(sentences, f"{coarse.conclusion()} Now its sentences are tried.")
                return self.result()
        return coarse

    def _counted(self, part: PromptPart | None) -> Counted | None:
        """The walks without the part. Of a table, only the cases that are finished for all the first parts count."""
        trials = self._trials.get(part, [None] * len(self._shared.cases))
        if not self._has_cases:
            return trials[0]
        by_case = zip(trials, *(self._trials[each] for each in (None, *self._parts)), strict=True)
        finished = [trial for trial, *others in by_case if trial and all(others)]
        is_unfinished_sentence = part is not None and part not in self._parts and not all(trials)
        return SuiteTrial.of(finished) if finished and not is_unfinished_sentence else None

    def _rated_parts(self, parts: list[PromptPart], whole: Counted) -> tuple[RatedPart, ...]:
        counted = ((part, self._counted(part)) for part in parts)
        return tuple(self._rated(part, compared(whole, each, len(parts)), whole) for part, each in counted if each)

    def _rated(self, part: PromptPart, without: Counted, whole: Counted) -> RatedPart:
        assert without.comparison and without.chance

        def ids(verdict: str) -> tuple[str, ...] | None:
            moved = (case for case in with_verdict(without, verdict) if matters(case.comparison))
            return tuple(case.id or "" for case in moved) if self._has_cases else None

        return RatedPart(
            text=part.text,
            turn=part.turn,
            offset=part.offset,
            tool=part.tool,
            rate=_rate_of(without),
            comparison=without.comparison,
            chance=without.chance,
            at_least=without.at_least,
            at_most=without.at_most,
            likeliest_failure=without.likeliest_failure,
            helps=ids("worse"),
            hurts=ids("better"),
            cases=tuple(
                CaseWithout(id=case.id, rate=_rate_of(case), comparison=case.comparison) for case in without.cases
            ),
            parts=self._rated_parts(self._inner.get(part, []), whole),
            _part=part,
            _size=without.comparison.change,
        )

    def _result_so_far(self) -> WhyRate:
        return self.result(is_partial=True)

    def result(self, *, is_partial: bool = False) -> WhyRate:
        whole = self._counted(None) or SuiteTrial.of(list(filter(None, self._trials[None])))
        trials = [trial for each in self._trials.values() for trial in each if trial]
        stop_reasons = sum((trial.stop_reasons for trial in trials), Counter[StopReason]())
        sampler_lines = {sampler_line(trial._case, self._model) for trial in whole.trials}
        return WhyRate(
            model=whole.model,
            precision=whole.precision,
            by=self._by,
            start=_rate_of(whole),
            cases=tuple(CaseWithout(id=case.id, rate=_rate_of(case)) for case in whole.cases),
            parts=self._rated_parts(self._parts, whole),
            seed=self._seed,
            usage=self._spending.usage(),
            partial=is_partial,
            _asides=(
                sampler_lines.pop() if len(sampler_lines) == 1 else "sampler: it differs from case to case",
                *filter(None, [self._spending.line()]),
            ),
            _remarks=tuple(unfinished(sum(trial.cut for trial in trials), whole.max_tokens, stop_reasons)),
            _size=(len(self._parts), len(self._shared.cases)),
            _model=self._model.identity,
        )


def _rate_of(counted: Counted) -> RateFields:
    assert counted.rate
    return RateFields(**rate_fields(counted.rate))
