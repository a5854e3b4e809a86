"""The tree's checks, as the user types them."""

import asyncio

from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.inputs.files import read_text
from tokenwalk.engine.tree.planting import adopt_checks
from tokenwalk.tui.explorer.state import Explorer

CHECK_HELP = "a regex to find, json or @schema.json; also not X, and X && Y"
_AND, _NOT = " && ", "not "


def _typed(check: Check) -> str:
    """A schema is only "@", since the tree holds it and not its path."""
    kind = check.kind.removeprefix("not-")
    text = {"match-json": "json", "match-schema": "@"}.get(kind, check.text)
    return text if kind == check.kind else _NOT + text


def checks_text(checks: tuple[Check, ...]) -> str:
    return _AND.join(map(_typed, checks))


async def set_checks(ui: Explorer, text: str) -> None:
    if text != checks_text(ui.tree.checks):
        known = {_typed(check): check for check in ui.tree.checks}
        checks = tuple([known.get(part) or await _read(ui, part) for part in text.split(_AND) if part])
        await asyncio.to_thread(Judge, checks)  # refuses one that cannot be used
        adopt_checks(ui.tree, checks)


async def _read(ui: Explorer, typed: str) -> Check:
    text, opposite = typed.removeprefix(_NOT), "not-" if typed.startswith(_NOT) else ""
    if text.strip().lower() == "json":
        return Check(f"{opposite}match-json")
    if text.startswith("@"):
        return Check(f"{opposite}match-schema", await asyncio.to_thread(read_text, text[1:].strip(), ui.say))
    return Check(f"{opposite}match", text)
