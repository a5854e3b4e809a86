"""A multiple-choice question from a row of a table: its choices, and which of them is right."""

import string
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.cells import list_in, nested_in
from tokenwalk.engine.cases.placeholders import Placeholders, has_placeholder
from tokenwalk.engine.inputs.table import cell_text
from tokenwalk.models.errors import InputError, Option

CHOICES = "choices"
ANSWERS = ("answer", "target", "answerkey", "label", "gold", "expected", "expected_output", "ideal")


class Question(NamedTuple):
    case: Case
    choices: list[str]
    answer: int | None = None  # an index into the choices


class _Choices(NamedTuple):
    texts: list[str]
    labels: Sequence[object] = ()  # the names that a data set gives them, such as "A" or "1"


def question_of(case: Case, row: Placeholders, phrases: Sequence[str], expected: object) -> Question:
    """`phrases` are the choices of a row that has none, or of every row if they hold placeholders."""
    if CHOICES in row.cells and not any(map(has_placeholder, phrases)):
        choices = _choices_in(row.cells[CHOICES])
    elif len(phrases) == 1 and (cell := row.whole_cell(phrases[0])) is not None:
        choices = _choices_in(cell)
    elif len(phrases) < 2:
        raise InputError("it has no choices; give them in a column `choices`, or as two or more PHRASEs")
    else:
        choices = _filled_phrases(row, phrases)
    if expected is None:
        answer = next((row.cells[name] for name in ANSWERS if name in row.cells), None)
    elif isinstance(expected, str) and has_placeholder(expected):
        answer = row.fill(expected) if (cell := row.whole_cell(expected)) is None else cell
    else:
        answer = expected
    if answer is None:
        raise InputError(
            "it has no answer; give it in a column `answer`, or name its column: ", Option("expected"), " '{{name}}'"
        )
    return Question(case, choices.texts, index_of(answer, *choices))


def _filled_phrases(row: Placeholders, phrases: Sequence[str]) -> _Choices:
    """A cell that is a list gives a choice for each item. Empty cells at the end are choices that the row lacks."""
    texts: list[str] = []
    for phrase in phrases:
        items = list_in(row.whole_cell(phrase))
        texts += map(_text_of, items) if isinstance(items, list | tuple) else [row.fill(phrase)]
    while len(texts) > 2 and not texts[-1].strip():
        texts.pop()
    return _checked(texts)


def _choices_in(cell: object) -> _Choices:
    given = nested_in(cell)
    if isinstance(given, Mapping) and "text" in given:  # as in ARC and OpenBookQA
        labels = list_in(given.get("label"))
        return _checked(list_in(given["text"]), labels if isinstance(labels, list) else ())
    if isinstance(given, Mapping):  # as in MedQA: {"A": "…", "B": "…"}
        return _checked(list(given.values()), list(given))
    if isinstance(given, str):
        if given.lstrip().startswith("["):
            raise InputError(f"its choices start as a list, but are not valid JSON: {given!r:.40}")
        separator = next((mark for mark in "|\n;," if mark in given.strip()), "|")
        given = [choice.strip() for choice in given.strip().split(separator)]
    return _checked(given)


def _checked(given: object, labels: Sequence[object] = ()) -> _Choices:
    texts = list(map(_text_of, given)) if isinstance(given, list | tuple) else []
    if len(texts) < 2 or not all(map(str.strip, texts)):
        raise InputError(
            f"choices must be a list of two or more texts, or texts with | or commas between them, not {given!r:.40}"
        )
    return _Choices(texts, labels if len(labels) == len(texts) else ())


def _text_of(choice: object) -> str:
    """Empty for what is no text, number or truth value."""
    return str(choice) if isinstance(choice, bool) else cell_text(choice) or ""


def index_of(answer: object, choices: Sequence[str], labels: Sequence[object] = ()) -> int:
    """A JSON number is an index. A text may be an index, a letter or a choice, as long as these do not disagree."""
    if isinstance(listed := list_in(answer), list) and len(listed) == 1:  # Inspect's target may be a list
        answer = listed[0]
    if answer in labels:
        return labels.index(answer)
    text = str(int(answer) if isinstance(answer, float) and answer.is_integer() else answer).strip()
    stripped, places = [choice.strip() for choice in choices], range(len(choices))
    meanings = [int(text)] if text.isdecimal() and len(text) < 9 and int(text) in places else []
    if isinstance(answer, str) or not meanings:
        same = [at for at in places if stripped[at] == text]
        meanings += (same or [at for at in places if stripped[at].lower() == text.lower()])[:1]
        if len(letter := text.strip("().").upper()) == 1 and letter in string.ascii_uppercase[: len(choices)]:
            meanings.append(string.ascii_uppercase.index(letter))
    if len({stripped[at] for at in meanings}) > 1:
        raise InputError(
            f"the answer {text!r:.40} is one choice's text and another's index or letter; give it in another form"
        )
    if not meanings:
        raise InputError(f"the answer {text!r:.40} is not an index from 0, a letter or the text of a choice")
    return meanings[0]
