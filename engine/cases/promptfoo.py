"""promptfoo's suites as plain rows. What would need promptfoo itself to run is refused by name."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tokenwalk.engine.cases.cells import column_name
from tokenwalk.engine.inputs.conversations import is_turns
from tokenwalk.engine.inputs.messages import read_request
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.inputs.values import several
from tokenwalk.models.errors import InputError, Option

SUITE_KEYS = ("prompts", "defaultTest")  # those beside the rows that are read
_REFUSED_SUITE_KEYS = ("scenarios", "extensions", "nunjucksFilters")
_REFUSED_COLUMNS = ("__prefix", "__suffix", "__threshold", "__provideroutput")
_REFUSED_TEST_KEYS = ("options", "threshold", "providerOutput", "assertScoringFunction")
_FILE = "file://"


def default_test(outer: Mapping[str, Any]) -> Mapping[str, Any]:
    """What a suite gives to each of its tests. `outer` are the file's keys beside its rows."""
    if refused := next((key for key in _REFUSED_SUITE_KEYS if outer.get(key)), None):
        raise InputError(f"{refused} cannot be honoured; write each case as a test of its own")
    default = outer.get("defaultTest") or {}
    if not isinstance(default, Mapping):
        raise InputError(f"defaultTest must be an object, since no other file is read, not {default!r:.40}")
    return default


def flattened(test: Mapping[str, Any], default: Mapping[str, Any]) -> Mapping[str, Any]:
    """The row with each of its `vars` as a column, and with the default test's keys and assertions."""
    for name, cell in test.items():
        if column_name(name) in _REFUSED_COLUMNS and cell not in (None, ""):
            raise _refusal(column_name(name))
    if not (default or isinstance(test.get("vars"), Mapping) or isinstance(test.get("assert"), list)):
        return test
    row = {**default, **test}
    if refused := next((key for key in _REFUSED_TEST_KEYS if row.get(key)), None):
        raise _refusal(refused)
    variables: dict[str, Any] = {}
    for part in (default, test):
        if not isinstance(given := part.get("vars") or {}, Mapping):
            raise InputError(f"vars must be an object, since no other file is read, not {given!r:.40}")
        variables |= {str(name): value for name, value in given.items()}
    assertions = [each for part in (default, test) for each in several(part.get("assert") or [])]
    return row | variables | {"vars": variables or None, "assert": assertions or None}


def check_variables(variables: object, used: Collection[str]) -> None:
    """Refuse a variable in the prompt for which promptfoo would read a file, or run a test for each item."""
    for name, value in variables.items() if isinstance(variables, Mapping) else ():
        if column_name(name) not in used:
            continue
        if isinstance(value, str) and value.startswith(_FILE):
            raise InputError(f"{name} names a file, which is never read; put its text in the cell")
        if isinstance(value, list) and value and isinstance(value[0], str):
            raise InputError(f"{name} is a list, which to promptfoo is a test for each item; write a test for each")


def with_own_prompt(frame: Prompt, prompts: object) -> Prompt:
    """The prompt that a suite gives under `prompts`, to be read as `frame` is."""
    first, *others = [prompts] if is_turns(prompts) else several(prompts)
    if others:
        advice = "give one as the TEXT, or compare them with ", Option("vary"), " prompt=…"
        raise InputError(f"it has {len(others) + 1} prompts; ", *advice)
    prompt = first.get("raw", first.get("id")) if isinstance(first, Mapping) else first
    if isinstance(first, Mapping) and first.get("config"):
        raise InputError("its prompt's config cannot be honoured; give those settings as flags, and remove it")
    if isinstance(prompt, str):
        with suppress(ValueError, RecursionError):
            prompt = turns if is_turns(turns := json.loads(prompt)) else prompt
    if is_turns(prompt):
        return replace(frame, chat=True, messages=read_request(prompt))
    if not isinstance(prompt, str) or prompt.startswith((_FILE, "exec:")):
        raise InputError(f"its prompt is {first!r:.40}, but no other file is read; give that as ", Option("file"))
    return frame.of(prompt)


def _refusal(key: str) -> InputError:
    return InputError(f"{key} cannot be honoured; write it into the prompt or the check, or clear it")
