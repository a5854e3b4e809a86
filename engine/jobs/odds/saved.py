"""Reading the JSON of a run, in every version that a release has written. A file is checked as it is read."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeGuard

import msgspec
from msgspec import Meta, Struct

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.count import with_greedy_bounds
from tokenwalk.engine.counting.outcomes import LikeliestFailure, Outcome
from tokenwalk.engine.counting.records import Ending, WalkRecord
from tokenwalk.engine.counting.trials import Comparison, Counted, SuiteTrial, Trial
from tokenwalk.engine.inputs.files import MB, Piped, Source, Warn, read_text
from tokenwalk.engine.jobs.odds.result import VERSION, Odds
from tokenwalk.engine.stats.rates import Estimate, Rate
from tokenwalk.engine.stats.uncertainty import Uncertainty
from tokenwalk.models.errors import InputError

LARGEST_RUN = 1_000 * MB
_RUN = re.compile(rb'\s*\{(?=.*"precision"\s*:).*"results"\s*:\s*\[\s*\{', re.S)
_START = 8192  # bytes

_Count = Annotated[int, Meta(ge=0)]
_Size = Annotated[float, Meta(ge=0, le=100)]
_Share = Annotated[float, Meta(ge=0, le=1.001)]  # a sum of float32's chances can pass 1


class _Outcome(Struct):
    text: str
    count: Annotated[int, Meta(ge=1)]
    matches: bool | None
    reason: str = ""
    other_reasons: tuple[str, ...] = ()
    excerpt: str = ""


class SavedWalk(Struct):
    ending: Ending
    tokens: _Count = 0
    cause: str = ""
    path: Annotated[str, Meta(pattern=r"\A[0-9 ]*\Z")] = ""
    logprob: Annotated[float, Meta(le=0.001)] | None = None
    streams: tuple[_Count, ...] = ()

    def record(self, text: str) -> WalkRecord:
        return WalkRecord(text, self.ending, self.tokens, self.cause, self.path, self.logprob)


class _Failure(Struct):
    text: str
    chance: _Share


class _Comparison(Struct):
    gained: int | None
    lost: int | None
    change: float
    low: float
    high: float
    verdict: str
    n_needed: int | None = None


class SavedTrial(Struct, kw_only=True):
    model: str
    precision: str
    sampler: dict[str, Any]
    varied: dict[str, Any]
    outcomes: list[_Outcome]
    n: _Count
    max_tokens: _Count | None
    cut: _Count
    blocked: _Count
    id: str | None = None
    label: str = ""
    matched: _Count | None = None
    at_least: _Share = 0.0
    at_most: _Share = 1.0
    chance: Estimate | None = None
    uncertainty: dict[str, _Size] | None = None
    noise: _Size = 0.0
    server_drew: bool = False
    server_top: int | None = None
    answered_by: dict[str, Any] | None = None
    revision: str = ""
    prompt_digest: str = ""
    prefill: str = ""
    request: dict[str, Any] | None = None
    likeliest_failure: _Failure | None = None
    comparison: _Comparison | None = None
    streams: tuple[_Count, ...] = ()
    walks: list[SavedWalk] | None = None  # none in version 1
    asked: dict[str, Any] | None = None
    cases: "list[SavedTrial]" = []


class _Run(Struct):
    seed: _Count
    results: Annotated[list[SavedTrial], Meta(min_length=1)]
    n: Annotated[int, Meta(ge=1)] | None = None  # none in version 1
    partial: bool = False
    status: int = 0
    failures: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    usage: dict[str, int] | None = None


def is_run(source: object) -> TypeGuard[Source]:
    """Whether the file starts as a run of `odds` does. One that cannot be read is left for the reader of tables.

    So is a named pipe, which can be read only once.
    """
    if isinstance(source, Piped):
        return bool(_RUN.match(source.data[:_START]))
    with suppress(OSError, ValueError):
        if isinstance(source, str | os.PathLike) and (path := Path(source).expanduser()).is_file():
            with path.open("rb") as file:
                return bool(_RUN.match(file.read(_START)))
    return False


@contextmanager
def reading_run(source: Source) -> Iterator[None]:
    """Name the file in any fault of its content."""
    opening = f"{source} is not a run that `tokenwalk odds -o RUN.json` wrote: "
    try:
        yield
    except json.JSONDecodeError as error:
        cause = "it is cut short" if not error.doc[error.pos :].strip() or "Unterminated" in error.msg else error.msg
        raise InputError(opening, f"{cause}, at line {error.lineno}, column {error.colno}") from None
    except (ValueError, TypeError, RecursionError, InputError, msgspec.ValidationError) as error:
        raise InputError(opening, f"{error!s:.200}") from None


def check_version(form: object) -> None:
    version = form.get("version", 1) if isinstance(form, dict) else 1
    if version not in range(1, VERSION + 1):
        raise ValueError(f"its version is {version!r:.20}, and this tokenwalk reads up to {VERSION}; upgrade tokenwalk")


def read_run(source: Source, warn: Warn) -> Odds:
    return parse_run(read_text(source, warn, None, LARGEST_RUN), source)


def parse_run(text: str, source: Source) -> Odds:
    with reading_run(source):
        check_version(form := json.loads(text))
        run = msgspec.convert(form, _Run)
        results = tuple(map(_result_of, run.results))
        if not all(trial.n for result in results for trial in result.trials) and not run.partial:
            raise ValueError("one of its trials has no walk")
        return Odds(
            model=results[0].model,
            precision=results[0].precision,
            version=VERSION,
            seed=run.seed,
            n=run.n or results[0].trials[0].n,
            results=results,
            partial=run.partial,
            status=run.status,
            failures=run.failures,
            notes=run.notes,
            usage=run.usage,
        )


def _result_of(saved: SavedTrial) -> Counted:
    if not saved.cases:
        return trial_of(saved)
    cases = list(map(trial_of, saved.cases))
    for id, count in Counter(case.id for case in cases).most_common(1):
        if count > 1:
            raise ValueError(f"{count} of its cases have the id {id!r:.40}")
    for case in cases:
        if case.id is None or case.id != case._case.id:
            raise ValueError(f'case {case.id!r:.40} was drawn as {case._case.id!r:.40}, which its "asked" still says')
    suite = SuiteTrial.of(cases)
    if (suite.n, suite.matched) != (saved.n, saved.matched):
        raise ValueError(
            f"its cases have {suite.matched} of {suite.n} walks, but its total {saved.matched} of {saved.n}"
        )
    return replace(suite, comparison=_comparison_of(saved))


def trial_of(saved: SavedTrial) -> Trial:
    """Its counts are worked out again from its walks, and must agree with those that the file states."""
    name = f"case {saved.id!r:.40}" if saved.id else "its prompt"
    if saved.asked is None:
        raise ValueError(f'{name} lacks "asked"')
    if Counter(saved.streams) != {index: each.count for index, each in enumerate(saved.outcomes)}:
        raise ValueError(f"the streams of {name} are not its outcomes")
    counted = Rate.of(saved.outcomes[index].matches for index in saved.streams)
    if counted.n != saved.n or counted.matched != (saved.matched or 0):
        raise ValueError(f"{name} states {saved.matched} of {saved.n}, but has {counted.matched} of {counted.n} walks")
    if saved.at_least > saved.at_most:
        raise ValueError(f"at_least is above at_most in {name}")
    case = Case.of_form(saved.asked, saved.sampler)
    chat, failure = case.prompt.messages, saved.likeliest_failure
    own = {key: getattr(saved, key) for key in _AS_SAVED}
    own["prefill"] = saved.prefill or (chat.messages[-1]["content"] if chat and chat.open and not saved.walks else "")
    trial = Trial(
        **own,
        outcomes=tuple(Outcome(**msgspec.structs.asdict(each)) for each in saved.outcomes),
        rate=None if saved.matched is None else _rate_of(saved, counted, name),
        likeliest_failure=LikeliestFailure(failure.text, failure.chance) if failure else None,
        comparison=_comparison_of(saved),
        _case=case,
        _stated=(saved.cut, saved.blocked) if saved.walks is None else None,
        _walks=_walks_of_version_1(saved, case) if saved.walks is None else _walks_of(saved, name),
    )
    return with_greedy_bounds(trial)


_AS_SAVED = ("model", "precision", "sampler", "varied", "label", "max_tokens", "server_drew", "server_top", "id")
_AS_SAVED += ("answered_by", "revision", "prompt_digest", "request", "noise", "streams")  # type: ignore[assignment]


def _rate_of(saved: SavedTrial, counted: Rate, name: str) -> Rate:
    """A weighed rate is taken from the file, since its walks do not hold it."""
    rate, chance = counted._replace(at_least=saved.at_least, at_most=saved.at_most), saved.chance
    if saved.uncertainty is None and (chance is None or saved.server_drew or saved.server_top):
        return rate
    if chance is None or not saved.at_least <= chance.low <= chance.estimate <= chance.high <= saved.at_most:
        raise ValueError(f"the chance of {name} does not lie within its interval and its bounds")
    return rate._replace(
        best=chance, own_uncertainty=None if saved.uncertainty is None else Uncertainty(**saved.uncertainty)
    )


def _comparison_of(saved: SavedTrial) -> Comparison | None:
    return Comparison(**msgspec.structs.asdict(saved.comparison)) if saved.comparison else None


def _walks_of(saved: SavedTrial, name: str) -> dict[int, WalkRecord]:
    by_number = {number: walk for walk in saved.walks or () for number in walk.streams}
    if sorted(by_number) != list(range(saved.n)):
        raise ValueError(f"the walks of {name} are not its streams")
    return {number: by_number[number].record(saved.outcomes[index].text) for number, index in enumerate(saved.streams)}


def _walks_of_version_1(saved: SavedTrial, case: Case) -> dict[int, WalkRecord]:
    """Version 1 counted the walks that were cut or blocked, but did not say which they were.

    A walk with a verdict is taken as whole. One without has the only ending that the counts allow, if there is one.
    """
    length_counts = case.max_tokens is not None or not case.prompt.chat
    if saved.cut == saved.n:
        whole = unfinished = Ending.LENGTH
    elif saved.blocked:
        whole, unfinished = Ending.STOP, Ending.UNKNOWN
    elif length_counts or not saved.cut:
        whole, unfinished = Ending.STOP, Ending.STOP if saved.matched is None else Ending.CONTEXT
    else:
        whole, unfinished = Ending.STOP, Ending.UNKNOWN if saved.matched is None else Ending.LENGTH
    records = [WalkRecord(each.text, unfinished if each.matches is None else whole) for each in saved.outcomes]
    return {number: records[index] for number, index in enumerate(saved.streams)}
