"""The check that the reply gives an expected value: a number, a letter, yes or no, an object, or some words."""

import json
import math
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tokenwalk.engine.checks.calls import JsonPart, as_bare_call, json_in
from tokenwalk.engine.checks.choices import Stated, opening_yes_or_no, stated_letter, stated_yes_or_no
from tokenwalk.engine.checks.fields import WRONG, Fault, differences, failure, unreadable, with_texts
from tokenwalk.engine.checks.json_prefix import OpenObject, in_json_string, refuse_constant
from tokenwalk.engine.checks.numbers import final_numbers, number_of
from tokenwalk.engine.checks.reply import Reply
from tokenwalk.engine.checks.rule import PASSED, UNDECIDED, Fill, Rule, Verdict, failed, shortened
from tokenwalk.engine.checks.words import find_words, folded, labels_listed
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.models.errors import InputError, Option

_MEANT_AS_JSON = re.compile(r"""\s*(?:\[\s*\{|\{\s*["'])""")
_TRUTHS = {"true": "yes", "false": "no"}
_OBJECT_START = re.compile(r'(?:\[\s*)?\{\s*["}]')


class Expected(Rule):
    """The text is the value itself, or JSON for an object or for a list of which any item will do."""

    kind, title, placeholder, repeats = "expected", "the expected value", "VALUE", False
    help = "a walk must give this number, letter, yes or no, JSON object's fields, or words"

    def judge(self, reply: Reply) -> Verdict:
        verdicts = [compare(reply) for compare in self._comparisons]
        if any(verdict.passes for verdict in verdicts):
            return PASSED
        return UNDECIDED if UNDECIDED in verdicts else verdicts[0]

    def validate(self) -> None:
        values_in(self.text)

    @cached_property
    def _comparisons(self) -> list[Callable[[Reply], Verdict]]:
        return [self._comparison(value) for value in values_in(self.text)]

    def _comparison(self, value: str | dict[str, Any]) -> Callable[[Reply], Verdict]:
        if isinstance(value, dict):
            return partial(_has_fields, value)
        if (number := number_of(value)) is not None:
            return partial(_gives_number, number)
        if letter := re.fullmatch(r"\(?([A-Za-z])[).]?", value):
            return partial(_chooses_letter, letter[1].lower())
        if (word := value.lower().removesuffix(".")) in ("yes", "no"):
            return partial(_says_yes_or_no, word)
        if word in _TRUTHS:
            return partial(self._says_true_or_false, word)
        return partial(self._has_words, value)

    def _says_true_or_false(self, word: str, reply: Reply) -> Verdict:
        """A yes or a no will do as well."""
        by_word, by_choice = self._has_words(word, reply), _says_yes_or_no(_TRUTHS[word], reply)
        if opening_yes_or_no(reply.text) or (by_choice.passes and not by_word.passes):
            return by_choice
        return by_word

    def _has_words(self, words: str, reply: Reply) -> Verdict:
        text = folded(reply.text)
        if find_words(folded(words), text, ended=reply.ended, labels=self._labels) is not None:
            return PASSED
        if not reply.ended:
            return UNDECIDED
        places = {label: find_words(key, text) for key, label in self._labels.items() if key in text}
        named = sorted((place, -len(label), label) for label, place in places.items() if place is not None)
        if not named:
            return failed(f"does not say {shortened(words)}", reply.text, len(reply.text))
        place, _, label = named[0]
        return failed(f"named {shortened(label)}, not {shortened(words)}", reply.text, place, place + len(label))

    @cached_property
    def _labels(self) -> dict[str, str]:
        """The answers that might be given instead, by their folded form."""
        own = [value for value in values_in(self.text) if isinstance(value, str)]
        return {folded(label): label for label in (*labels_listed(self.context.prompt, own[0]), *self.context.labels)}

    @classmethod
    def read(cls, value: Any, name: Option, folder: Path, warn: Warn) -> str:
        value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's
        try:
            if isinstance(value, list | tuple):
                value = [each if isinstance(each, Mapping) else _text_of(each) for each in value]
                if not value:
                    raise ValueError
            is_json = isinstance(value, Mapping | list)
            return json.dumps(value, ensure_ascii=False, allow_nan=False) if is_json else _text_of(value)
        except (TypeError, ValueError):
            raise InputError(
                name, f" must be a text, a number, an object or a list of them, not {value!r:.40}"
            ) from None

    @classmethod
    def filled(cls, text: str, fill: Fill) -> str:
        return fill(text, in_json_string if re.match(r'\s*[\[{]+\s*"', text) else str)


def _text_of(value: object) -> str:
    if isinstance(value, float) and math.isfinite(value):
        return str(int(value)) if value.is_integer() else str(value)  # pandas holds a column with a gap as floats
    if isinstance(value, str | int):
        return value if isinstance(value, str) else json.dumps(value)
    raise ValueError


def values_in(text: str) -> list[str | dict[str, Any]]:
    """The values of which a reply must give one. Raises ValueError if the text has none."""
    try:
        spelled = json.loads(text, parse_constant=refuse_constant) if text.lstrip().startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        spelled = text
    if isinstance(spelled, dict):
        spelled = [spelled]
    if not (isinstance(spelled, list) and spelled and all(isinstance(each, str | dict) for each in spelled)):
        if _MEANT_AS_JSON.match(text):
            raise ValueError(f"{text!r:.40} starts as JSON, but is no object or list of objects")
        spelled = [text]
    values = [each.strip() if isinstance(each, str) else each for each in spelled]
    if "" in values:
        raise ValueError("it is empty")
    return values


def _gives_number(wanted: Fraction, reply: Reply) -> Verdict:
    if not reply.ended:
        return UNDECIDED
    if not (numbers := final_numbers(reply.text)):
        return failed("no number", reply.text, len(reply.text))
    if any(wanted in number.values for number in numbers):
        return PASSED
    return failed("wrong number", reply.text, numbers[-1].start, numbers[-1].end)


def _chooses_letter(wanted: str, reply: Reply) -> Verdict:
    return _choice(wanted, stated_letter(reply.text), reply.text) if reply.ended else UNDECIDED


def _says_yes_or_no(wanted: str, reply: Reply) -> Verdict:
    stated = stated_yes_or_no(reply.text) if reply.ended else opening_yes_or_no(reply.text)
    return _choice(wanted, stated, reply.text) if stated or reply.ended else UNDECIDED


def _choice(wanted: str, stated: Stated | None, text: str) -> Verdict:
    if stated is None:
        return failed("no choice stated", text, len(text))
    if stated.choice == wanted:
        return PASSED
    if not stated.choice:
        return failed("several choices", text, stated.place)
    if len(wanted) == 1:
        return failed(f"chose {stated.choice.upper()}, not {wanted.upper()}", text, stated.place)
    return failed(f"said {stated.choice}, not {wanted}", text, stated.place)


def _has_fields(wanted: dict[str, Any], reply: Reply) -> Verdict:
    """The reply's first JSON object, or any one of its calls, must have the fields."""
    describes_call = "arguments" in wanted or wanted.keys() == {"name"}
    wanted_call = wanted if describes_call else {"arguments": wanted}
    verdicts = [_call_verdict(wanted_call, call) for call in reply.calls]
    if start := _OBJECT_START.search(reply.answer):
        document = json_in(reply.answer, start.start(), ended=reply.ended, alone=False)
        if (reply.tools or "arguments" in wanted) and (call := as_bare_call(document)):
            verdicts.append(_call_verdict(wanted_call, call))
        faults = [] if document.fault else list(differences(wanted, document.value))
        verdicts.append(_verdict(document, faults, is_call="arguments" in wanted))
    if PASSED in verdicts:
        return PASSED
    if reply.may_call or UNDECIDED in verdicts or not (verdicts or reply.ended):
        return UNDECIDED
    if not verdicts:
        return failed("no tool call" if "arguments" in wanted else "not JSON", reply.text)
    return min(verdicts, key=lambda verdict: verdict.reasons[0].startswith("called "))


def _call_verdict(wanted: dict[str, Any], call: JsonPart) -> Verdict:
    faults = list(differences(wanted, call.value))
    if faults and call.untyped:
        call = with_texts(call, faults)
        faults = list(differences(wanted, call.value))
    fields = call.value.fields if isinstance(call.value, OpenObject) else call.value
    name = fields.get("name") if isinstance(fields, dict) else None
    if isinstance(name, str) and name != wanted.get("name", name):  # a tool's name must be exact
        faults.append(Fault(("name",), WRONG, wanted["name"]))
    return _verdict(call, faults, is_call=True)


def _verdict(document: JsonPart, faults: list[Fault], *, is_call: bool) -> Verdict:
    if document.fault:
        return unreadable(document)
    if faults or document.repeated is not None:
        return failure(document, faults, is_call=is_call)
    return PASSED if document.closed else UNDECIDED
