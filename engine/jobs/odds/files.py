"""A run as the files that `-o` writes: JSON, CSV, JUnit's XML, and a summary in Markdown for a pull request."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from tokenwalk.engine.counting.trials import Counted, Trial
from tokenwalk.engine.counting.verdicts import flip
from tokenwalk.engine.inputs.delimited import Writer
from tokenwalk.engine.jobs.odds.gate import GateFinding, Status
from tokenwalk.engine.jobs.odds.result import Odds, rate_sentence, worst_first
from tokenwalk.engine.results.report import spell
from tokenwalk.engine.runner.job import json_line
from tokenwalk.engine.text.numbers import counted
from tokenwalk.engine.text.tokens import running

_SUMMARISED = 15  # cases in a summary's table
_HEADINGS = {Status.PASSED: "the gate passes", Status.FAILED: "the gate fails", Status.UNSURE: "the gate cannot tell"}


class Breakdown(NamedTuple):
    """The fault that ended a run early, and by variant the ids of the cases that it left unfinished."""

    cause: str
    unfinished: dict[str, list[str]]


def as_json(run: Odds, breakdown: Breakdown | None = None) -> Iterator[str]:
    yield json_line(run.to_dict())


def as_csv(run: Odds, breakdown: Breakdown | None = None) -> Iterator[str]:
    writer, rows = Writer(",", raw=False), run.case_rows()
    yield "\ufeff" + writer.line(rows[0])  # without the mark, Excel does not read a file as UTF-8
    yield from (writer.line(row.values()).encode(errors="backslashreplace").decode() for row in rows)


def as_junit(run: Odds, breakdown: Breakdown | None = None) -> Iterator[str]:
    """A test for each case. Under a gate, tests fail only if the gate does; without one, if any walk does."""
    root = ElementTree.Element("testsuites", name="tokenwalk")
    results = {result.label: result for result in run.results}
    for label in breakdown.unfinished if breakdown else results:
        suite = ElementTree.SubElement(root, "testsuite", name=_one_line(label or "cases"))
        unfinished = breakdown.unfinished[label] if breakdown else []
        if (result := results.get(label)) and (result.cases or not unfinished):
            findings = run._findings and [each for each in run._findings if each.label == label]
            _add_tests(suite, result, findings, is_whole=breakdown is None)
        for id in unfinished:
            _add_test(suite, id, 0, "error", f"not finished: {breakdown and breakdown.cause}")
        counts = {"tests": "*", "failures": "*/failure", "errors": "*/error"}
        suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
        suite.attrib["time"] = f"{sum(float(test.attrib['time']) for test in suite):.3f}"
    ElementTree.indent(root)
    yield ElementTree.tostring(root, "unicode", xml_declaration=False) + "\n"


def _add_tests(
    suite: ElementTree.Element, result: Counted, findings: Sequence[GateFinding] | None, *, is_whole: bool
) -> None:
    """A lone prompt answers for all the gate's findings. Cases have a further test for that."""
    by_id: dict[str | None, list[GateFinding]] = {}
    for finding in findings or ():
        for trial in finding.cases if result.cases else result.trials:
            by_id.setdefault(trial.id, []).append(finding)
    for trial in result.trials:
        own = by_id.get(trial.id, [])
        if trial.rate and trial.undecided == trial.n:
            kind = "error"
        else:
            kind = _element_for(own) if findings is not None else "failure" if trial.reasons else ""
        message = "; ".join([_account(trial), *([] if result.cases else [each.message for each in own])])
        _add_test(suite, trial.id or "prompt", trial._seconds, kind, message, "\n".join(_details(trial)))
    if result.cases and findings is not None and is_whole:
        _add_test(suite, "all cases", 0, _element_for(findings), "; ".join(each.message for each in findings))


def _element_for(findings: Sequence[GateFinding]) -> str:
    """What is shown to be worse is a failure, and what cannot be told is an error."""
    return "failure" if any(each.status is Status.FAILED for each in findings) else "error" if findings else ""


def _add_test(suite: ElementTree.Element, name: str, seconds: float, kind: str, message: str, text: str = "") -> None:
    attributes = {"classname": suite.attrib["name"], "name": _one_line(name), "time": f"{seconds:.3f}"}
    test = ElementTree.SubElement(suite, "testcase", attributes)
    if kind:
        ElementTree.SubElement(test, kind, message=_one_line(message)).text = running(text)


def _account(trial: Trial) -> str:
    parts = [rate_sentence(trial.rate) if trial.rate else counted(trial.n, "walk")]
    parts += [f"{trial.comparison.verdict}, {trial.comparison}"] if trial.comparison else []
    parts += [each.reason for each in (trial.reasons or ())[:1]]
    parts += [f"{count:,} {reason}" for reason, count in trial.stop_reasons.most_common(1)]
    return "; ".join(parts)


def _details(trial: Trial) -> Iterator[str]:
    yield from ("".join(map(spell, each.cells(trial.n))) for each in trial.reasons or ())
    if replies := flip(trial):
        yield f"passed with: {replies[0]}\nnow fails with: {replies[1].text}"
    elif trial.commonest_failure is not None:
        yield f"commonest failure: {trial.commonest_failure}"
    elif trial.likeliest_failure:
        yield f"likeliest failure, which no walk drew: {trial.likeliest_failure.text}"


def as_markdown(run: Odds, breakdown: Breakdown | None = None) -> Iterator[str]:
    """Every text of the user's or the model's stands in code marks, where it can be no link, image or mention."""
    if breakdown:
        yield "### tokenwalk: the run did not finish\n\n" + _fenced([breakdown.cause])
    elif run._findings is None:
        yield "### tokenwalk\n\n"
    else:
        yield f"### tokenwalk: {_HEADINGS[Status(run.status)]}\n\n" + _fenced(run.failures or [run._passed])
    if not run.results:
        return
    rows = [
        [_code(result.label or ("all cases" if result.cases else "the prompt")), *_compared(result), _length(result)]
        for result in run.results
    ]
    yield _table(
        ["", "pass (95%)", "baseline" if run._against else "compared with", "change", "verdict", "tokens"], rows
    )
    cases = sorted(([case] for result in run.results for case in result.cases if case.rate), key=worst_first)
    failing = [case for (case,) in cases if case.matched != case.n]
    rows = [[_code(f"{case.id:.40} {case.label}"), *_compared(case), _why(case)] for case in failing[:_SUMMARISED]]
    yield _table(["case", "pass (95%)", "before", "change", "verdict", "why it fails"], rows)
    if len(failing) > _SUMMARISED:
        yield f"And {counted(len(failing) - _SUMMARISED, 'more case')} in which a walk does not pass.\n\n"
    yield _fenced([*("".join(map(spell, cells)).strip() for cells in run.reason_lines()), *run.remarks()])
    yield f"{_code(run.model)}, seed {run.seed}\n"


def _compared(result: Counted) -> list[str]:
    earlier = [trial._before.rate.estimate for trial in result.trials if trial._before and trial._before.rate]
    before = f"{sum(earlier) / len(earlier):.0%}" if earlier else ""
    change = result.comparison
    return [_code(str(result.rate or "no check")), before, str(change or ""), change.verdict if change else ""]


def _length(result: Counted) -> str:
    return "" if result.mean_tokens is None else f"{result.mean_tokens:.1f}"


def _why(trial: Trial) -> str:
    if trial.reasons:
        return _code(f"{trial.reasons[0].reason}: {spell(trial.reasons[0]._quoted)}")
    return "".join(_code(str(reason)) for reason, _ in trial.stop_reasons.most_common(1))


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows] if rows else []
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines) + "\n"


def _code(text: str) -> str:
    marks = _backticks_around(text, 1)
    return f"{marks} {_one_line(text).strip()} {marks}"


def _fenced(lines: Iterable[str]) -> str:
    text = "\n".join(map(_one_line, lines))
    marks = _backticks_around(text, 3)
    return f"{marks}text\n{text}\n{marks}\n\n" if text else ""


def _backticks_around(text: str, least: int) -> str:
    return "`" * max(least, *(len(run) + 1 for run in re.findall("`*", text)))


def _one_line(text: str) -> str:
    return running(text).replace("\n", "\\n")


FORMATS: dict[str, Callable[[Odds, Breakdown | None], Iterator[str]]] = {
    ".json": as_json,
    ".csv": as_csv,
    ".xml": as_junit,
    ".md": as_markdown,
}
REPORTS = (".xml", ".md")  # these can say that a run broke down, so they are written then too
