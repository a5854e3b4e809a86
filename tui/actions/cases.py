"""Keeping the current prompt as a test: a row in a table of cases."""

import json
import math
import os
import shlex
from pathlib import Path

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.suite import read_suite
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inputs.files import read_text
from tokenwalk.engine.storage.formats.files import write_file
from tokenwalk.models.errors import InputError
from tokenwalk.models.load import PRECISIONS
from tokenwalk.tui.explorer.state import Action, Explorer
from tokenwalk.tui.overlays.entry import LineEntry

_MIN_PASS, _STEP = 0.9, 0.05  # the limit in the command, and the steps in which it is lowered


def keep_case(ui: Explorer) -> None:
    tree = ui.tree
    if not tree.checks:
        raise InputError(f"A case needs a check. {ui.keymap.name('walks')} counts walks under one.")
    was_counted_here = any(child.passed + child.failed for child in tree.cursor.children)
    ids = tuple(tree.line.ids[: (tree.cursor if was_counted_here else tree.line.tip).prompt_length])

    async def submit(text: str) -> None:
        path = Path(os.path.expanduser(text.strip()))
        if path.suffix.lower() != ".jsonl":
            raise InputError("A case is added to a table of JSON lines; end the name with .jsonl.")
        id, flags = await ui.runner.run(lambda predictor: _append(ui, predictor, ids, path))
        ui.cases_file = text.strip()
        limit, why = _limit(ui, ids)
        command = f"{_command(ui, path, flags)} --min-pass {limit:g}"
        ui.session.document.farewells.append(f"To run the cases in CI: {command}")
        ui.say(f"Kept as {id}{why}. In CI: {command}", "accent")

    advice = "The prompt, check and sampler are added as a row. A new file is made if need be."
    ui.open(LineEntry("Keep as a case in", submit, ui.cases_file, advice=advice))


def _append(ui: Explorer, predictor: Predictor, ids: tuple[int, ...], path: Path) -> tuple[str, list[str]]:
    """Return the new row's id, and the flags that its run needs."""
    from tokenwalk.engine.cases.writing import prompt_giving, written_case
    from tokenwalk.engine.jobs.odds.job import OddsJob

    tree, warn = ui.tree, ui.session.notices.append
    if (prompt := prompt_giving(predictor.vocabulary, ids)) is None:
        raise InputError("No text or turns give this prompt's tokens, so a table cannot hold it.")
    lines = read_text(path, warn) if path.exists() else ""
    taken = {entry.id for entry in read_suite(path, warn).entries} if lines.strip() else set()
    if lines.strip() and len(taken) != sum(line.lstrip().startswith("{") for line in lines.split("\n")):
        raise InputError(f"{path} does not have one case on each line, so none can be added to it.")
    case = Case(prompt, tree.sampler, tree.checks, tree.stops, tree.max_tokens)
    row, flags = written_case(case, predictor.model, OddsJob().template(None, warn), taken)
    before = lines.rstrip("\n") + "\n" if lines.strip() else ""
    write_file(path, before + json.dumps(row, ensure_ascii=False) + "\n", replace=True)
    return row["id"], flags


def _limit(ui: Explorer, ids: tuple[int, ...]) -> tuple[float, str]:
    """A `--min-pass` that the prompt's count shows it to pass, with a remark if that is not the usual one."""
    from tokenwalk.tui.overlays.walks import Walks

    walks = ui.notes.overlays.get(Walks)
    rate = walks.counts.rate_of(ids, ui.tree.sampler, ui.tree.checks) if walks else None
    if rate is None:
        return _MIN_PASS, ", from the prompt's end, where it has not been counted"
    limit = round(math.floor(rate.chance.low / _STEP + 1e-9) * _STEP, 2)
    if limit >= _MIN_PASS or limit == 0:  # a limit of 0 would test nothing
        return _MIN_PASS, "" if limit else ", which fails for now"
    return limit, ", with a limit just under today's rate"


def _command(ui: Explorer, path: Path, flags: list[str]) -> str:
    choice = ui.session.choice
    words = ["tokenwalk", "odds", "--cases", str(path), "--model", choice.name]
    words += ["--served", choice.served] if choice.served else []
    words += ["--tokenizer", choice.tokenizer] if choice.tokenizer else []
    words += ["--precision", choice.precision] if choice.precision in PRECISIONS[1:] else []
    return " ".join([shlex.join(words), *flags, f"--seed {ui.tree.sampler.seed}"])


ACTIONS = (
    Action(
        "case", "", "keep the prompt, check and sampler as a test in a table of cases", keep_case, "model", opens=True
    ),
)
