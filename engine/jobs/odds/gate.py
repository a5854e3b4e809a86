"""A run as a gate in CI: why it fails, and the files that it writes."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.trials import Trial
from tokenwalk.engine.counting.verdicts import flip, names, with_verdict
from tokenwalk.engine.inputs.delimited import Writer
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.jobs.odds.result import Odds
from tokenwalk.engine.stats.rates import percent
from tokenwalk.engine.text.numbers import first_few
from tokenwalk.engine.text.tokens import running
from tokenwalk.models.errors import InputError, TokenwalkError

_CHANGES = 6  # of settings, that are named
_VALUE = 40  # characters of a setting's value, past which only its name is given


class GateFailed(TokenwalkError):
    status = 3


def counterparts(baseline: Odds, variants: Sequence[dict[str, Any]]) -> list[Trial]:
    """For each variant, the baseline's that shares most of its values. Among equals, it is the one in its place.

    So a variant whose wording has been edited is still compared with its earlier self.
    """

    def best(place: int, varied: dict[str, Any]) -> Trial:
        def likeness(at: int) -> tuple[int, bool]:
            return sum(baseline.results[at].varied.get(name) == value for name, value in varied.items()), at == place

        return baseline.results[max(range(len(baseline.results)), key=likeness)]

    return [best(place, varied) for place, varied in enumerate(variants)]


def check_places(before: Trial, cases: Iterable[Case]) -> None:
    """Refuse cases without ids whose rows have moved, since each would be compared with another."""
    earlier = {trial.id: trial._case.prompt for trial in before.cases if trial._case}
    ids = {_wording(prompt): id for id, prompt in earlier.items()}
    for number, case in enumerate(cases, 1):
        wording, old = _wording(case.prompt), earlier.get(case.id)
        if case.id == str(number) and wording in ids and old and _wording(old) != wording:
            raise InputError(f"{case.origin} was case {ids[wording]} in the baseline; give the rows ids that pair them")


def _wording(prompt: Prompt) -> str:
    return json.dumps([prompt.text, prompt.system, prompt.messages and prompt.messages.messages], sort_keys=True)


def differences(before: Trial, after: Trial) -> Iterator[str]:
    """Sentences on the cases that are on one side only, or are checked in another way."""
    earlier, now = ({case.id: case for case in trial.cases or [trial]} for trial in (before, after))
    if gone := [case for id, case in earlier.items() if id not in now]:
        yield f"only in the baseline: {names(gone)}"
    if new := [case for id, case in now.items() if id not in earlier]:
        yield f"not in the baseline, so not compared: {names(new)}"
    changed = [case for id, case in now.items() if id in earlier and _checks(case) != _checks(earlier[id])]
    if changed:
        yield f"checked differently in the baseline: {names(changed) if after.cases else 'the prompt'}"


def changed_settings(pairs: Iterable[tuple[Trial, Trial]]) -> Iterator[str]:
    """A sentence on the settings that differ between baseline and run, other than those that the run varies."""
    changes: dict[str, None] = {}
    for before, after in pairs:
        earlier = {case.id: _settings(case) for case in before.cases or [before]}
        varied = {name.replace("_", "-") for name in after.varied}
        for case in after.cases or [after]:
            new = _settings(case)
            old = earlier.get(case.id, new)
            for name in old | new:
                was, now = old.get(name, "unset"), new.get(name, "unset")
                if was != now and name not in varied:
                    changes[name if max(len(was), len(now)) > _VALUE else f"{name} {now} (was {was})"] = None
    if changes:
        yield f"settings that differ from the baseline's: {first_few(list(changes), _CHANGES)}"


def _settings(trial: Trial) -> dict[str, str]:
    own = {"model": trial.model, "precision": trial.precision, "max-tokens": trial.max_tokens}
    settings = own | {"stop": sorted(trial._case.stops if trial._case else ()) or None} | trial.sampler
    return {name: json.dumps(value, ensure_ascii=False) for name, value in settings.items() if value is not None}


def _checks(trial: Trial) -> object:
    return trial._case and trial._case.checks


def check_answered(run: Odds) -> None:
    """A gate neither passes nor fails on a case for which a server gave no reply."""
    for trial in run.results:
        if silent := [case for case in trial.cases if case.server_drew and case.blocked == case.n]:
            cause = next(iter(silent[0]._obstacles), "blocked")
            raise TokenwalkError(f"the gate cannot be judged, since every request failed for {names(silent)}; {cause}")


def failures(trial: Trial, min_pass: float | None, *, has_baseline: bool) -> Iterator[str]:
    name = f"{trial.label}: " if trial.label else ""
    if has_baseline and (cases := with_verdict(trial, "worse")):
        yield f"{name}worse than the baseline in {names(cases)}"
    elif has_baseline and trial.comparison and trial.comparison.verdict == "worse":
        yield f"{name}worse than the baseline as a whole: {trial.comparison}"
    if min_pass is not None and (trial.share or 0) < min_pass:
        yield f"{name}{trial.matched:,} of {trial.n:,} walks pass, which is under {min_pass * 100:g}%"


def as_json(run: Odds, min_pass: float | None) -> Iterator[str]:
    yield json.dumps(run.to_dict(), allow_nan=False) + "\n"


def as_csv(run: Odds, min_pass: float | None) -> Iterator[str]:
    writer, rows = Writer(",", raw=False), run.case_rows()
    yield "\ufeff" + writer.line(rows[0])  # without the mark, Excel does not read a file as UTF-8
    yield from (writer.line(row.values()).encode(errors="backslashreplace").decode() for row in rows)


def as_junit(run: Odds, min_pass: float | None) -> Iterator[str]:
    """A test for each case. Under a gate, tests fail only if the gate does; without one, if any walk does."""
    root, is_gate = ElementTree.Element("testsuites", name="tokenwalk"), bool(run._against) or min_pass is not None
    for trial in run.results:
        suite = ElementTree.SubElement(root, "testsuite", name=running(trial.label or "cases"))
        whole = list(failures(trial, min_pass, has_baseline=bool(run._against)))
        limit = min_pass if min_pass is not None and (trial.share or 0) < min_pass else None
        for case in trial.cases or [trial]:
            is_worse = bool(run._against and case.comparison and case.comparison.verdict == "worse")
            fails = is_worse or (case.share or 0) < (limit or 0) if is_gate else case.commonest_failure is not None
            _add_test(suite, case.id or "prompt", _account(case) if fails else "", _reply(case))
        if trial.cases and is_gate:
            _add_test(suite, "all cases", "; ".join(whole), "")
        suite.attrib |= {"tests": str(len(suite)), "failures": str(len(suite.findall("*/failure"))), "errors": "0"}
    ElementTree.indent(root)
    yield ElementTree.tostring(root, "unicode", xml_declaration=False) + "\n"


def _add_test(suite: ElementTree.Element, name: str, failure: str, details: str) -> None:
    test = ElementTree.SubElement(suite, "testcase", classname=suite.attrib["name"], name=running(name))
    if failure:
        ElementTree.SubElement(test, "failure", message=running(failure)).text = running(details)


def _account(case: Trial) -> str:
    change = f"; {case.comparison.verdict}, {case.comparison}" if case.comparison else ""
    return f"{case.matched:,} of {case.n:,} walks pass ({percent(case.share or 0)}){change}"


def _reply(case: Trial) -> str:
    if replies := flip(case):
        return f"passed with: {replies[0]}\nnow fails with: {replies[1]}"
    return "" if case.commonest_failure is None else f"commonest failure: {case.commonest_failure}"


FORMATS: dict[str, Callable[[Odds, float | None], Iterator[str]]] = {".json": as_json, ".csv": as_csv, ".xml": as_junit}
