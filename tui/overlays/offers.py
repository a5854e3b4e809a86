"""The forms in which what is on the screen can be written to a file or copied."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from tokenwalk.engine.inputs.delimited import Writer
from tokenwalk.engine.results.result import Result
from tokenwalk.engine.runner.job import json_line
from tokenwalk.engine.text.turns import turns_of
from tokenwalk.engine.tree.turns import messages_of
from tokenwalk.tui.explorer.state import Explorer

if TYPE_CHECKING:
    from tokenwalk.engine.jobs.odds.result import Odds


class Offer(NamedTuple):
    name: str
    about: str
    suffix: str
    text: Callable[[], str]  # any thread may call it


def offers_of(result: Result) -> Iterator[Offer]:
    from tokenwalk.engine.jobs.odds import files
    from tokenwalk.engine.jobs.odds.result import Odds

    yield Offer("json", "the result, as its command prints it with --json", ".json", partial(as_json, result))
    yield Offer("csv", "its rows, for a spreadsheet", ".csv", partial(_as_csv, result))
    if type(result).to_svg is not Result.to_svg:
        yield Offer("svg", "a picture of it", ".svg", result.to_svg)
    if isinstance(result, Odds):
        yield Offer("md", "a summary for a pull request", ".md", lambda: "".join(files.as_markdown(result)))
        if len(result.results) > 1 and not result.results[-1].varied:
            about = f"only the {result.results[-1].label}, as the run to give --baseline"
            yield Offer("baseline", about, ".json", lambda: as_json(_last_alone(result)))


def offers_of_a_chat(ui: Explorer) -> Iterator[Offer]:
    """The current branch's prompt, if it is a conversation."""
    line = ui.tree.line
    if not (turns := ui.turns()):
        return
    if turns[0].role == "system":
        yield Offer("system", "the system turn, as text", ".txt", lambda: turns[0].text)
    messages = messages_of(turns_of(ui.vocabulary, line.ids[: line.tip.prompt_length]))
    text = partial(json.dumps, messages, ensure_ascii=False, indent=2)
    yield Offer("messages", "the prompt's turns, as --messages reads them", ".json", text)


def as_json(result: Result) -> str:
    return json_line(result.to_dict())


def _as_csv(result: Result) -> str:
    """With a byte order mark, without which Excel does not read UTF-8."""
    writer, rows = Writer(",", raw=False), result.rows()
    lines = [writer.line(row) for row in rows[:1]] + [writer.line(row.values()) for row in rows]
    return "\ufeff" + "".join(lines).encode(errors="backslashreplace").decode()


def _last_alone(run: "Odds") -> "Odds":
    """The run as it would be if only its last wording had been counted."""
    last = run.results[-1]
    alone = replace(last, label="", comparison=None)
    if last.cases:
        alone = replace(alone, _cases=tuple(replace(case, label="", comparison=None) for case in last.cases))  # type: ignore[call-arg]
    return replace(run, results=(alone,))
