"""Keeping the current prompt as a test: a row in a table of cases."""

import json
import os
import shlex
from pathlib import Path

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.suite import read_suite
from tokenwalk.engine.cases.writing import prompt_giving, written_case
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inputs.files import read_text
from tokenwalk.engine.jobs.odds.job import OddsJob
from tokenwalk.engine.storage.formats.files import write_file
from tokenwalk.models.errors import InputError
from tokenwalk.models.load import PRECISIONS
from tokenwalk.tui.explorer.state import Action, Explorer
from tokenwalk.tui.overlays.entry import LineEntry

MIN_PASS = 0.9


def keep_case(ui: Explorer) -> None:
    tree = ui.tree
    if not tree.checks:
        raise InputError(f"A case needs a check. {ui.keymap.name('walks')} counts walks under one.")
    ids = tuple(tree.line.ids[: tree.line.tip.prompt_length])

    async def submit(text: str) -> None:
        path = Path(os.path.expanduser(text.strip()))
        if path.suffix.lower() != ".jsonl":
            raise InputError("A case is added to a table of JSON lines; end the name with .jsonl.")
        id, flags = await ui.runner.run(lambda predictor: _append(ui, predictor, ids, path))
        ui.cases_file = text.strip()
        command = _command(ui, path, flags)
        ui.session.document.farewells.append(f"To run the cases in CI: {command}")
        ui.say(f"Kept as {id}. In CI: {command}", "accent")

    advice = "The prompt, check and sampler are added as a row. A new file is made if need be."
    ui.open(LineEntry("Keep as a case in", submit, ui.cases_file, advice=advice))


def _append(ui: Explorer, predictor: Predictor, ids: tuple[int, ...], path: Path) -> tuple[str, list[str]]:
    """Return the new row's id, and the flags that its run needs."""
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


def _command(ui: Explorer, path: Path, flags: list[str]) -> str:
    choice = ui.session.choice
    words = ["tokenwalk", "odds", "--cases", str(path), "--model", choice.name]
    words += ["--served", choice.served] if choice.served else []
    words += ["--tokenizer", choice.tokenizer] if choice.tokenizer else []
    words += ["--precision", choice.precision] if choice.precision in PRECISIONS[1:] else []
    return " ".join([shlex.join(words), *flags, f"--seed {ui.tree.sampler.seed} --min-pass {MIN_PASS}"])


ACTIONS = (
    Action(
        "case", "", "keep the prompt, check and sampler as a test in a table of cases", keep_case, "model", opens=True
    ),
)
