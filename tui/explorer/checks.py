"""The tree's checks, as the user types them."""

import asyncio

from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.checks.kinds import rules
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.tree.planting import adopt_checks
from tokenwalk.models.errors import InputError, Option
from tokenwalk.tui.explorer.state import Explorer

CHECK_HELP = "a regex, expected: VALUE, json or @schema.json; not X; X && Y"
_AND, _NOT = " && ", "not "


def _typed(check: Check) -> str:
    rule = rules().get(check.kind.removeprefix("not-"))  # a later version's tree may have another kind
    text = rule.typed(check.text) if rule else f"{check.kind}: {check.text}"
    return _NOT + text if check.is_opposite else text


def checks_text(checks: tuple[Check, ...]) -> str:
    return _AND.join(map(_typed, checks))


async def set_checks(ui: Explorer, text: str) -> None:
    if text != checks_text(ui.tree.checks):
        warnings: list[str] = []
        checks = await asyncio.to_thread(read_checks, text, ui.tree.checks, warnings.append)
        for warning in warnings:
            ui.say(warning)
        adopt_checks(ui.tree, checks)


def read_checks(text: str, present: tuple[Check, ...], warn: Warn) -> tuple[Check, ...]:
    """The checks of a typed line. Those of the `present` ones that it still shows stay as they are."""
    known = {_typed(check): check for check in present}
    checks = tuple(known.get(part) or _read(part, warn) for part in text.split(_AND) if part)
    Judge(checks)  # refuses one that cannot be used
    return checks


def _read(typed: str, warn: Warn) -> Check:
    text, opposite = typed.removeprefix(_NOT), "not-" if typed.startswith(_NOT) else ""
    readings = [(rule, value) for rule in rules().values() if (value := rule.value_in(text)) is not None]
    rule, value = min(readings, key=lambda reading: len(reading[1]))  # any text is a pattern, if it is nothing else
    if not rule.in_tables:
        raise InputError(f"{rule.title} can only be given at the start, with ", Option(rule.kind))
    return Check.read(opposite + rule.kind, value, warn)
