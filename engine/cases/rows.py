"""`cases`: a table with a row for each case, as people and other tools keep one."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tokenwalk.engine.cases import expectations
from tokenwalk.engine.cases.placeholders import Blanks, column_name, has_blank
from tokenwalk.engine.inputs.messages import read_request
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.inputs.requests import is_request_key, request_body, request_settings
from tokenwalk.engine.inputs.table import TEXT, Row
from tokenwalk.engine.inputs.values import text_of
from tokenwalk.models.errors import InputError

MOST_CASES = 10_000
WALKS_FOR_A_CASE = 32  # by default
_PROMPTS = ("messages", "prompt", "input")
_USUAL = ("id", *_PROMPTS, *expectations.COLUMNS, "choices", "answer", "reply", "question")  # these mark a header
_TEXTS = ("stop", "system", "guided_regex")  # settings that stay text in a spreadsheet, whatever they look like
_UNSUPPORTED = ("__prefix", "__suffix", "__threshold", "__provideroutput")  # promptfoo's
_TURNS = re.compile(r"""\s*\[\s*\{\s*["']+(role|content)["']""")  # how a conversation starts


class Entry(NamedTuple):
    """One row: its id, where it stands, and its filled cells by their names in lower case."""

    id: str
    origin: str
    cells: dict[str, Any]


class Suite(NamedTuple):
    entries: list[Entry]
    columns: set[str]
    folder: Path


class _Template(NamedTuple):
    """What the options give to every case. Its texts may have blanks."""

    frame: Prompt  # the switches, and the conversation of `messages`
    text: str | None
    system: str | None

    def texts(self) -> list[str]:
        """The text and the conversation's turns."""
        turns = self.frame.messages.messages if self.frame.messages else ()
        return [*([] if self.text is None else [self.text]), *(turn["content"] for turn in turns)]

    def filled(self, blanks: Blanks) -> "_Template":
        if chat := self.frame.messages:
            turns = tuple({**turn, "content": blanks.fill(turn["content"])} for turn in chat.messages)
            chat = replace(chat, messages=turns)
        text, system = (None if each is None else blanks.fill(each) for each in (self.text, self.system))
        return _Template(replace(self.frame, messages=chat), text, system)


def _cells_of(row: Row) -> dict[str, Any]:
    """The row's filled cells by their names, with those that a request or Inspect's `metadata` holds inside it."""
    filled = {key: cell for key, cell in row.cells.items() if not _is_empty(cell)}
    own = {key: cell for key, cell in filled.items() if not (key in ("body", "options") and isinstance(cell, Mapping))}
    cells = {column_name(key): cell for key, cell in (own | request_body(filled)).items()}
    metadata = typed_cell("metadata", cells.get("metadata"))
    extras = metadata if isinstance(metadata, Mapping) else {}
    return {f"metadata.{column_name(str(key))}": cell for key, cell in extras.items()} | cells


def _prompt_of(template: _Template, blanks: Blanks) -> tuple[Prompt, dict[str, Any]]:
    """A row's prompt, and the settings of its request. A cell that fills a blank is no prompt or setting besides."""
    frame, text, system = template.filled(blanks)
    cells = {name: typed_cell(name, cell) for name, cell in blanks.cells.items() if name not in blanks.used}
    if unsupported := next((name for name in _UNSUPPORTED if name in cells), None):
        raise InputError(f"{unsupported} cannot be honoured; write it into the prompt or the check, or clear it")
    column = _prompt_column(template, cells, blanks.columns)
    if column and isinstance(cells[column], list):
        keys = {name: cell for name, cell in cells.items() if is_request_key(name)}
        chat = read_request(keys | {"messages": cells[column]})
        prompt, request = replace(frame, messages=chat, chat=True), dict(chat.settings)
    elif cells.get("tools"):
        raise InputError("it has tools, so its prompt must be a list of messages")
    else:
        prompt = replace(frame, text=text_of(cells[column], column) if column else text or "")
        request = {**(frame.messages.settings if frame.messages else {}), **request_settings(cells)}
        if system is None and "system" in cells:
            system = text_of(cells["system"], "system")
    return prompt if system is None else prompt.with_system(system), request


def _prompt_column(template: _Template, cells: Mapping[str, Any], columns: Collection[str]) -> str | None:
    """The column that holds the row's own prompt, or None if the row only fills the template's blanks."""
    has_blanks = any(map(has_blank, template.texts()))
    found = [name for name in _PROMPTS if name in cells] or ([TEXT] if TEXT in cells and not has_blanks else [])
    if len(found) > 1:
        raise InputError(f"it has both {found[0]} and {found[1]}; keep one, or write {{{{{found[1]}}}}} in the TEXT")
    if not found:
        if has_blanks or (template.texts() and has_blank(template.system or "")):
            return None
        names = ", ".join(sorted(columns))
        raise InputError(
            f"it has no prompt, input or messages; to use a column ({names:.200}), give {{{{name}}}} as the TEXT"
        )
    name, own = found[0], cells[found[0]]
    if isinstance(own, str) and _TURNS.match(own):
        raise InputError(f"its {name} starts as a list of turns, but is not valid JSON")
    if template.text is not None or (template.frame.messages and isinstance(own, list)):
        raise InputError(
            f"it has its own {name}, which the prompt that was given does not use; write {{{{{name}}}}} there"
        )
    return name


def _is_empty(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def typed_cell(name: str, cell: object) -> object:
    """A spreadsheet's cells are all text, so settings and conversations are read as JSON where they can be."""
    if name in _PROMPTS:
        turns = expectations.list_in(cell)
        is_turns = isinstance(turns, list) and turns and all(isinstance(turn, Mapping) for turn in turns)
        return turns if is_turns else str(cell) if isinstance(cell, int | float) else cell
    if isinstance(cell, str) and name != TEXT and (name not in _TEXTS or cell.startswith('["')):
        with suppress(ValueError, RecursionError):
            return json.loads(cell.lower() if cell.lower() in ("true", "false") else cell)
    return cell


def _whole_text(prompt: Prompt) -> str:
    return prompt.text + "".join(turn["content"] for turn in (prompt.messages.messages if prompt.messages else ()))
