"""The prompt of a row: the shared one with its placeholders filled, the row's own, or both together."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tokenwalk.engine.cases.cells import list_in, setting_in
from tokenwalk.engine.cases.placeholders import Placeholders, has_placeholder
from tokenwalk.engine.cases.template import CaseTemplate
from tokenwalk.engine.inputs.conversations import is_turns
from tokenwalk.engine.inputs.messages import read_request
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.inputs.requests import (
    BODY_ONLY_KEYS,
    IDLE_KEYS,
    NESTS,
    TURNS_ONLY_KEYS,
    is_request_key,
    refuse_unsupported,
    request_settings,
)
from tokenwalk.engine.inputs.table import TEXT, cell_text, quoted_names
from tokenwalk.engine.inputs.values import text_of
from tokenwalk.models.errors import InputError

PROMPTS = ("messages", "prompt", "input")
BEFORE_TEXT = ("after", "context", "prefix")  # beside a column `text`, which goes on from them
_CONVERSATIONS = ("conversations", "conversation")
_STARTS_AS_TURNS = re.compile(r"""\s*\[\s*\{\s*["']+(role|content|from)["']""")
# Keys of a request that are also common names of a data set's columns. A server takes each only as this type.
_TYPES: dict[str, type] = {"prediction": Mapping, "provider": Mapping, "reasoning": Mapping, "documents": list}


class RowPrompt(NamedTuple):
    prompt: Prompt | None  # None if neither the row nor the template gives one
    settings: Mapping[str, Any]  # the row's own
    is_request: bool  # whether the row is a request body, and not a row of columns
    columns: set[str]  # those that were read for these


def prompt_of_row(template: CaseTemplate, row: Placeholders, shared: Prompt, *, fills_others: bool) -> RowPrompt:
    """`shared` is the template's prompt, or an edit of it. `fills_others`: the row fills a check, stop or phrase.

    A cell that fills a placeholder of the prompt is not also read as a prompt or a setting.
    """
    alone = _turns_in(row.whole_cell(template.prompt.text))
    prompt = _filled(template.prompt, row)
    has_filled = bool(row.used) or fills_others
    cells = {name: cell for name, cell in row.cells.items() if name not in row.used}
    if shared is not template.prompt:
        prompt = _filled(shared, row)
    columns = _prompt_columns(template, cells)
    if columns and template.prompt.text:
        raise _unused_prompt(columns[0])
    own = _own_prompt(columns, cells) if columns else alone
    if own is None and not (has_filled and template.texts()):
        if not template.needs_prompt:
            return RowPrompt(None, {}, False, set())
        if empty := next((name for name in PROMPTS if name in row.columns and name not in row.cells), None):
            raise InputError(f"it has no prompt, since its {empty} is empty; fill that in, or remove the row")
        names = quoted_names(sorted(row.columns))
        raise InputError(
            f"it has no prompt, input or messages; to use a column ({names}), give {{{{name}}}} as the TEXT"
        )

    is_request = _is_request(cells)
    keys = {name: setting_in(name, cell) for name, cell in cells.items() if _is_key(name, is_request)}
    keys = {name: value for name, value in keys.items() if name not in columns and _has_its_type(name, value)}
    if "instructions" in cells and columns and columns[0] in PROMPTS:
        if "system" in keys:
            raise InputError("it has both instructions and system; keep one")
        keys["system"], columns = cells["instructions"], [*columns, "instructions"]
    if isinstance(own, str) and _is_for_responses(cells):
        own = [{"role": "user", "content": own}]
    if isinstance(own, list):
        if template.prompt.messages:
            raise _unused_prompt(columns[0] if columns else "turns")
        found = _with_turns(prompt, own, keys | _text_format(cells), is_request=is_request, as_input="input" in columns)
    else:
        found = _with_text(prompt if own is None else prompt.of(own), keys, reads_settings=bool(template.settings))
    return found._replace(columns={*columns, *found.columns, *(IDLE_KEYS if is_request else ())})


def _filled(prompt: Prompt, row: Placeholders) -> Prompt:
    if chat := prompt.messages:
        turns = tuple({**turn, "content": row.fill(turn["content"])} for turn in chat.messages)
        chat = replace(chat, messages=turns, tools=row.fill_nested(chat.tools))
    system = None if prompt.system is None else row.fill(prompt.system)
    return replace(prompt, text=row.fill(prompt.text), system=system, messages=chat)


def _prompt_columns(template: CaseTemplate, cells: Mapping[str, Any]) -> list[str]:
    """The columns that hold the row's own prompt. There are two for an Alpaca row, and none if it has no prompt."""
    found = [name for name in PROMPTS if name in cells]
    if not template.prompt.text and not any(map(has_placeholder, template.texts())):
        has_text = TEXT in cells or TEXT in template.job_columns
        if has_text and "after" in cells:
            return ["after"]
        if "instruction" in cells and found in ([], ["input"]) and not _turns_in(cells.get("input")):
            return ["instruction", *(found or [name for name in ("context",) if name in cells])]
        found += [name for name in BEFORE_TEXT if has_text and name in cells]
        found = found or [name for name in _CONVERSATIONS if _turns_in(cells.get(name))]
        found = found or [name for name in (TEXT,) if name in cells and name not in template.job_columns]
    if len(found) > 1:
        raise InputError(
            f'it has both "{found[0]}" and "{found[1]}", and either could be the prompt; keep one'
            + (f", or join them in the TEXT, as {{{{{found[1]}}}}} {{{{{found[0]}}}}}" if template.needs_prompt else "")
        )
    return found


def _own_prompt(columns: list[str], cells: Mapping[str, Any]) -> str | list[Any]:
    cell = list_in(cells[columns[0]])
    if isinstance(cell, list | tuple) and cell and all(isinstance(turn, Mapping) for turn in cell):
        return list(cell)
    return "\n\n".join(_prompt_text(name, cells[name]) for name in columns)


def _prompt_text(name: str, cell: object) -> str:
    if isinstance(cell, str) and _STARTS_AS_TURNS.match(cell):
        raise InputError(f"its {name} starts as a list of turns, but is not valid JSON")
    if isinstance(cell, Mapping) and cell:
        field = f"{name}.{next(iter(cell))}"
        raise InputError(f"its {name} is an object; to use a field of it, give such as {{{{{field:.60}}}}} as the TEXT")
    is_number = isinstance(cell, int | float) and name not in BEFORE_TEXT
    return text_of((cell_text(cell) or str(cell)) if is_number else cell, name)


def _turns_in(cell: object) -> list[Any] | None:
    turns = list_in(cell)
    return list(turns) if isinstance(turns, list | tuple) and is_turns(turns) else None


def _unused_prompt(name: str) -> InputError:
    return InputError(
        f"it has its own {name}, which the prompt that was given does not use; "
        f"give no other prompt, or write {{{{{name}}}}} in the TEXT"
    )


def _is_request(cells: Mapping[str, Any]) -> bool:
    """Whether the row is a batch's line, or has the two keys that every chat request has."""
    return isinstance(cells.get("body"), Mapping) or {"model", "messages"} <= cells.keys()


def _is_for_responses(cells: Mapping[str, Any]) -> bool:
    """Whether it is a request for the Responses API, to which a text is a user's turn."""
    return "input" in cells and isinstance(cells.get("body"), Mapping) and "/responses" in str(cells.get("url"))


def _is_key(name: str, is_request: bool) -> bool:
    return is_request_key(name) and name != "messages" and (is_request or name not in BODY_ONLY_KEYS)


def _has_its_type(name: str, value: object) -> bool:
    if name == "documents":
        return isinstance(value, list) and all(isinstance(each, Mapping) for each in value)
    if name in NESTS:  # it may as well hold a question's choices
        return isinstance(value, Mapping) and any(is_request_key(str(key)) for key in value)
    return isinstance(value, _TYPES.get(name, object))


def _text_format(cells: Mapping[str, Any]) -> dict[str, Any]:
    """The Responses API keeps its schema under `text`."""
    return {TEXT: cells[TEXT]} if isinstance(cells.get(TEXT), Mapping) and "format" in cells[TEXT] else {}


def _with_turns(
    frame: Prompt, turns: list[Any], keys: dict[str, Any], *, is_request: bool, as_input: bool
) -> RowPrompt:
    if not is_request:  # no server is sent a data set's column only because it has the name of such a key
        refuse_unsupported({name: value for name, value in keys.items() if name != "tool_choice"})
    chat = read_request(keys | {"input" if as_input and is_turns(turns) else "messages": turns})
    return RowPrompt(
        _with_one_system(replace(frame, text="", messages=chat, chat=True)), chat.settings, is_request, set(keys)
    )


def _with_text(prompt: Prompt, keys: dict[str, Any], *, reads_settings: bool) -> RowPrompt:
    if keys.get("tools"):
        raise InputError("it has tools, so its prompt must be a list of messages")
    read = {name: value for name, value in keys.items() if name not in (*TURNS_ONLY_KEYS, *BODY_ONLY_KEYS)}
    if not reads_settings:
        read = {}
    if "system" in keys:
        read["system"] = keys["system"]
        if prompt.system is None:  # a flag wins
            prompt = replace(prompt, system=text_of(keys["system"], "system"))
    return RowPrompt(_with_one_system(prompt), request_settings(read) if read else {}, False, set(read))


def _with_one_system(prompt: Prompt) -> Prompt:
    """A system turn that a flag or a column gives replaces the conversation's own."""
    return prompt if prompt.system is None else prompt.with_system(prompt.system)
