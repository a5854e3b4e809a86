"""The lines of `score --jsonl`: each is a text, and perhaps the prompt that it follows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tokenwalk.engine.inputs import records
from tokenwalk.engine.inputs.files import LONGEST_TEXT, MB, Source, Warn, read_text, unix_lines
from tokenwalk.engine.inputs.messages import read_chat
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.models.errors import InputError

_PROMPT_KEYS = ("after", "prompt", "context", "prefix", "input", "messages")


class Pair(NamedTuple):
    text: Prompt
    after: Prompt | None


def read_pairs(
    source: Source, blank: Prompt, warn: Warn, encoding: str | None
) -> tuple[int, Iterator[tuple[int, Pair | str]]]:
    """Return how many lines there are, and each one's number with its pair or an error message."""
    text = unix_lines(read_text(source, warn, encoding, records.LARGEST_FILE))
    if records.is_json_list(text):
        warn("--jsonl takes one object a line, and this is a JSON list; `tokenwalk surprisal` reads one")

    def pairs() -> Iterator[tuple[int, Pair | str]]:
        for number, line in records.filled_lines(text):
            try:
                yield number, _pair(line, blank)
            except InputError as error:
                yield number, f"line {number} {error}"

    return sum(1 for _ in records.filled_lines(text)), pairs()


def _pair(line: str, blank: Prompt) -> Pair:
    """An error reads on from the line's number."""
    value = records.json_line(line)
    record = {key.strip().lower(): item for key, item in value.items()} if isinstance(value, dict) else {}
    if not isinstance(text := record.get("text"), str):
        raise InputError('must be an object with a string as its "text"')
    key, *others = [key for key in _PROMPT_KEYS if record.get(key) is not None] or ["after"]
    if others and key != "after":
        raise InputError(f'has both "{key}" and "{others[0]}"; keep the one that the text follows')
    if isinstance(after := record.get(key), list):
        try:
            chat = read_chat(record | {"messages": after})
        except InputError as error:
            raise InputError(f"has a conversation that cannot be used: {error}") from None
        return Pair(Prompt(text, special=blank.special), replace(blank, chat=True, messages=chat))
    if not isinstance(after, str | None):
        raise InputError(f'must have a string as its "{key}"')
    if len(text) + len(after or "") > LONGEST_TEXT:
        raise InputError(f"is over the limit of {LONGEST_TEXT // MB} MB")
    return Pair(blank.of(text), None if after is None else blank.of(after))
