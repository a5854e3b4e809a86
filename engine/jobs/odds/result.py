"""The result of `odds`: a trial for each variant, as tables and as a run that can be read again."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.trials import Comparison, Outcome, Trial, unfinished
from tokenwalk.engine.counting.verdicts import sentences
from tokenwalk.engine.inputs.files import MB, Source, read_text
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.results.report import Aside, Cell, Line, Section, Table, shortened
from tokenwalk.engine.results.result import Branching, flat, unlisted
from tokenwalk.engine.text.numbers import counted
from tokenwalk.models.errors import InputError

_MOST_OUTCOMES, _MOST_CASES = 20, 40  # lines that the command prints
_NO_COLUMNS = ("asked", "comparison", "label", "server_drew", "server_top")
_LARGEST_RUN = 1_000 * MB


@dataclass(frozen=True, kw_only=True)
class Odds(Branching):
    """What walks gave under each variant, all on the same streams. `save` keeps the walks of the first."""

    seed: int
    results: tuple[Trial, ...]
    partial: bool = False  # it was stopped, and holds only the cases that were finished
    failures: tuple[str, ...] = ()  # why the gate fails, if it does
    notes: tuple[str, ...] = ()  # how the cases differ from the baseline's
    _against: str = unlisted("")  # the baseline's name

    def rows(self) -> list[dict[str, Any]]:
        """One row for each case under each variant, or without cases for each outcome; with the variant's settings."""
        if self.results[0].cases:
            return self.case_rows()
        return [_named(trial) | outcome | _figures(trial) for trial in self.results for outcome in flat(trial.outcomes)]

    def case_rows(self) -> list[dict[str, Any]]:
        return [
            {"id": case.id} | _named(trial) | _figures(case) | {"commonest_failure": case.commonest_failure}
            for trial in self.results
            for case in trial.cases or [trial]
        ]

    def report(self) -> Iterator[Section]:
        yield Aside(f"seed {self.seed}")
        first = self.results[0]
        if first.cases:
            yield self._table_of_cases()
        if first.label:
            yield self._table_of_variants()
        elif not first.cases:
            lines = [each.line(checked=first.rate is not None) for each in first.outcomes]
            yield Table((">walks", "" if first.rate is None else "check", "text"), lines, _MOST_OUTCOMES)
        if self.partial:
            yield f"PARTIAL: stopped after {counted(min(len(trial.cases) for trial in self.results), 'case')}"
        if not first.label and first.rate and first.n:
            bounds = "" if first.server_drew else f"; the true rate must be {first.rate.bounds}"
            yield f"{first.matched:,} of {first.n:,} pass: {first.rate}{bounds}"
        if not first.label and not first.cases:
            yield f"{counted(first.n, 'walk')} gave {counted(first.distinct, 'distinct text')}"
        for trial in self.results:
            yield from sentences(
                trial, " ".join(filter(None, [trial.label, self._against and f"against {self._against}"]))
            )
        if top := next((trial.server_top for trial in self.results if trial.server_top), None):
            yield f"these figures hold under top-k {top}, since the server lists only that many tokens"
        yield from self.notes
        obstacles = sum((trial._obstacles for trial in self.results), Counter[str]())
        yield from unfinished(sum(trial.cut for trial in self.results), first.max_tokens, obstacles)

    def _table_of_variants(self) -> Table:
        checked, lines = self.results[0].rate is not None, []
        for number, trial in enumerate(self.results):
            label, change = f"{_letter(number)}  {trial.label}" if trial.cases else trial.label, trial.comparison
            commonest: list[Cell] = [
                cell for each in trial.outcomes[:1] for cell in (shortened(each.text, 40), each.count)
            ]
            cells = [str(trial.rate), str(change or ""), change.verdict if change else ""] if checked else commonest
            passes = False if change and change.verdict == "worse" else None
            lines.append(Line((label, *(cells or ["", ""]), trial.distinct), passes=passes, sampler=trial._sampler))
        heads = (">pass (95%)", ">change", "verdict") if checked else ("commonest", ">walks")
        return Table(("settings", *heads, ">distinct"), lines)

    def _table_of_cases(self) -> Table:
        """A line for each case, worst first. With variants, each has a column of the walks that pass."""
        by_id = [{case.id: case for case in trial.cases} for trial in self.results]
        rows = sorted(([each.get(id) for each in by_id] for id in by_id[0]), key=_worst_first)
        first, lines = self.results[0], []
        if first.rate is None:
            return Table(
                ("case", ">distinct", "commonest"), [_unchecked_line(row[0]) for row in rows if row[0]], _MOST_CASES
            )
        for row in rows:
            worst = min(filter(None, row), key=lambda case: case.matched or 0)
            rate, failure = worst.rate, worst.commonest_failure
            assert rate
            cells: list[Cell] = [rate.matched, rate.failed, rate.undecided] if len(row) == 1 else []
            for case in row if len(row) > 1 else ():
                cells.append(f"{case.matched}/{case.n}" if case else "")
            verdicts = {case.comparison.verdict for case in row if case and case.comparison} & {"better", "worse"}
            reply = "" if failure is None else shortened(failure, 60)
            lines.append(
                Line(
                    (f"{worst.id:.40}", *cells, ", ".join(sorted(verdicts)), reply),
                    passes=not rate.failed,
                    case=worst.id,
                )
            )
        heads = [f">{_letter(at)}" for at in range(len(by_id))] if len(by_id) > 1 else [">pass", ">fail", ">undecided"]
        return Table(("case", *heads, "", "commonest failure"), lines, _MOST_CASES)


def _named(trial: Trial) -> dict[str, Any]:
    return {"settings": trial.label} | trial.varied


def _letter(number: int) -> str:
    return chr(ord("A") + number) if number < 26 else str(number + 1)


def _worst_first(row: list[Trial | None]) -> tuple[bool, float, float]:
    cases = list(filter(None, row))
    is_worse = any(case.comparison and case.comparison.verdict == "worse" for case in cases)
    rates = [case.rate for case in cases if case.rate]
    return (
        not is_worse,
        -max((rate.failed / rate.n for rate in rates), default=0),
        min((r.share for r in rates), default=0),
    )


def _unchecked_line(case: Trial) -> Line:
    return Line((f"{case.id:.40}", case.distinct, shortened(case.outcomes[0].text, 60)), case=case.id)


def _figures(trial: Trial) -> dict[str, Any]:
    """The trial's single values, with its comparison's."""
    own = {key: value for key, value in flat([trial])[0].items() if key not in _NO_COLUMNS}
    names = {"low": "change_low", "high": "change_high"}
    return own | {
        names.get(each.name, each.name): getattr(trial.comparison, each.name, None) for each in fields(Comparison)
    }


def read_run(source: Source, warn: Warn) -> Odds:
    """A run that `odds` wrote as JSON."""
    try:
        run = json.loads(read_text(source, warn, None, _LARGEST_RUN))
        results = tuple(map(_read_trial, run["results"]))
        return Odds(
            model=results[0].model,
            precision=results[0].precision,
            seed=int(run["seed"]),
            results=results,
            partial=bool(run.get("partial")),
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{source} is not a run that `tokenwalk odds -o RUN.json` wrote: {cause:.100}") from None


def _read_trial(form: dict[str, Any]) -> Trial:
    own = {each.name: form[each.name] for each in fields(Trial) if not each.metadata and each.name in form}
    own |= {
        "outcomes": tuple(
            Outcome(text=str(o["text"]), count=int(o["count"]), matches=o["matches"]) for o in form["outcomes"]
        ),
        "cases": tuple(map(_read_trial, form.get("cases", ()))),
        "streams": tuple(form.get("streams", ()) if "cases" in form else form["streams"]),
        "comparison": Comparison(**form["comparison"]) if "comparison" in form else None,
    }
    case = None if "cases" in form else Case.of_form(form["asked"], form["sampler"])
    trial = Trial(**own, _case=case, _obstacles=Counter())
    if not trial.cases and len(trial.by_stream()) != trial.n:
        raise ValueError("its streams are not its walks")
    return trial
