"""A verdict on an unfinished text is that of every continuation, and comes as early as it truly can."""

import itertools
import json
import random

import pytest

from tests.engine.test_replies import CALLS, THOUGHTS
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.checks.kinds import rules
from tokenwalk.engine.checks.rule import CheckContext

ROUNDS = 1


def schema(form):
    return Check("match-schema", json.dumps(form))


def expected(value):
    return Check.read("expected", value, print)


LABEL = {"type": "object", "properties": {"a": {"enum": ["yes", "no"]}}, "required": ["a"]}
STRICT = LABEL | {"additionalProperties": False}
CALL = {"name": "w", "arguments": {"city": "Paris"}}
CHECKS = [
    *(Check("match", source) for source in (r"^\s*yes\b", "Paris", "^(?!.*no)", r"\A\s*Sydney\s*\Z", r"\d$")),
    Check("match-json"),
    *map(expected, ["yes", "no", "B", "12", "Paris", "caf\xe9", "12 a", "부산", ["no", "Paris"]]),
    *map(expected, [{"a": "yes"}, {"a": 12}, {"a": [1, {"b": None}]}, {"a": "caf\xe9"}, {"city": "Paris"}, CALL]),
    *map(schema, [LABEL, STRICT, {"type": ["integer", "null"]}, {"const": [1]}, {"maxProperties": 1}]),
    schema({"properties": {"name": {"const": "w"}, "arguments": {"properties": {"city": {"type": "string"}}}}}),
    schema(
        {"properties": {"a": {"maxLength": 2, "pattern": "^[n-y]+$", "prefixItems": [{"const": 1}], "items": False}}}
    ),
    schema({"anyOf": [{"$ref": "#/$defs/x"}, {"type": "array", "maxItems": 1}], "$defs": {"x": STRICT}}),
    schema(
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "$ref": "#/definitions/x",
            "type": "null",
            "definitions": {"x": LABEL},
        }
    ),
    expected(True),
    Check("expected", "it").within(CheckContext(labels=("it is", "yes, it"))),
    Check("check", "f").within(CheckContext(function=lambda answer, row: "a" in answer)),
]
TEXTS = [
    *THOUGHTS,
    *CALLS,
    *map(
        json.dumps, [{"a": "yes"}, {"a": "no", "b": 1}, {"a": 12}, {"a": [1, {"b": None}]}, [1], 12, {"a": "caf\xe9"}]
    ),
    '{"a": "cafe\u0301", "city": "Paris"}',
    '{"a": 1.2e1, "a": "\\ud83d\\ude00"}',
    *(
        "Yes, it is.",
        "No one. Yes",
        "B) 12 a day",
        "Paris-born cafe\u0301",
        "부산입니다",
        "12,5 a",
        "null",
        "No true, not Paris",
        "",
    ),
]
PIECES = [*'{}[]",: \n\\-.12aeB\u0301\u11a8<', "yes", "no", "Paris", '"a": ', "true", "<think>", "</think>", "<|end|>"]
PIECES += ["<tool_call>", "</tool_call>", "[TOOL_CALLS]", "</parameter>", "<function=w>", "STOP"]


def mutated(chooser):
    """A likely reply with a few slips, or two of them joined."""
    text = chooser.choice(TEXTS) + chooser.choice(["", "", chooser.choice(TEXTS)])
    for _ in range(chooser.randrange(3)):
        place = chooser.randint(0, len(text))
        text = text[:place] + chooser.choice(["", *PIECES]) + text[place + chooser.randrange(3) :]
    return text


def test_the_property_is_tested_for_every_kind():
    assert {check.kind for check in CHECKS} == set(rules())


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: f"{check.kind} {check.text:.30}")
def test_a_verdict_on_a_prefix_is_that_of_every_longer_text(check):
    chooser, ends = random.Random(check.text), set()
    for round in range(40 * ROUNDS):
        prefill = chooser.choice(["", "", "", "<think>", "{", "<tool_call>"])
        judge = Judge([check], prefill, tools=chooser.random() < 0.4, stops=["STOP"])
        text = TEXTS[round] if round < len(TEXTS) else ""
        for whole in (text, mutated(chooser)):
            prefixes = [whole[:size] for size in range(len(whole.partition("STOP")[0]) + 4)]
            prefixes = [each for each in prefixes if "STOP" not in each]
            early = judge.many(prefixes, ended=False)
            final = judge.many([*prefixes, whole.partition("STOP")[0]], ended=True)
            ends |= set(final)
            first = next((place for place, verdict in enumerate(early) if verdict is not None), None)
            if first is not None:
                assert {*early[first:], *final[first:]} == {early[first]}, (judge, whole, prefixes[first])
    assert ends <= {True, False} and False in ends


def test_a_verdict_on_any_small_pattern_holds_however_the_text_goes_on():
    parts = ["a", "b", "a+", "b*", ".*", "^", "^", "$", r"\b", r"\B", "(?!a)", "(?!.*b)", "(?=.*b)", "(a|b )", r"\Z"]
    parts += ["a*+", "(?<!a)", " ", "\n", "|", r"\A", "(?m:$)", r"\s*"]
    chooser, settled = random.Random(1), 0
    texts = ["".join(each) for size in range(4) for each in itertools.product("ab \n", repeat=size)]
    for _ in range(600 * ROUNDS):
        pattern, text = "".join(chooser.choices(parts, k=chooser.randint(1, 5))), chooser.choice(texts)
        judge = Judge([Check("match", pattern)])
        if (verdict := judge(text, ended=False)) is not None:
            settled += 1
            assert set(judge.many([text + more for more in texts], ended=True)) == {verdict}, (pattern, text)
    assert settled > 100


@pytest.mark.parametrize(
    ("check", "text", "verdict"),
    [
        (Check("match", r"\b15\b"), "It is 15,", True),
        (Check("match", "^(?!.*nitrogen)"), "Its nitrogen", False),
        (Check("match", r"^A\b"), "B", False),
        (Check("match", r"\A\s*billing\s*\Z"), " bill ", False),
        (Check("not-match", "sorry"), "I am sorry", False),
        (Check("match", "15"), "<think>15</think>15", True),
        (Check("match-json"), "S", False),
        (Check("match-json"), '{"a": tx', False),
        (Check("match-json"), '{"a": 1,}', False),
        (Check("match-json"), "{} x", False),
        (Check("match-json"), "<b", False),
        (schema(LABEL), "[1", False),
        (schema(LABEL), '{"a": "ye"', False),
        (schema(LABEL), '{"a": "m', False),
        (schema(LABEL), '{"a": 1', False),
        (schema(LABEL), '{"b": 1}', False),
        (schema(STRICT), '{"b', False),
        (schema(STRICT), '{"a": "no",', False),
        (schema({"items": {"maximum": 5}}), "[1, 6,", False),
        (schema({"maxItems": 1}), "[1,", False),
        (schema({"pattern": r"^\d{4}-"}), '"12/', False),
        (schema({"properties": {"a": {"$ref": "#/$defs/x"}}, "$defs": {"x": {"type": "null"}}}), '{"a": "', False),
        (schema({"properties": {"name": {"const": "w"}}}), "<tool_call><function=t>", False),
        (expected("Paris"), "In Paris.", True),
        (expected("no"), "No,", True),
        (expected("no"), "Yes.", False),
        (expected({"a": 12, "b": 1}), '```json\n{"a": 13,', False),
        (expected({"a": 12}), '{"a": "', False),
        (expected({"a": "Acme"}), '{"b": 1, "a": "ACN', False),
        (expected({"a": "Acme"}), '{"a": "Acme"}', True),
        (expected(CALL), '<tool_call>{"name": "w", "arguments": {"city": "Paris"}}<', True),
    ],
)
def test_the_verdict_comes_with_the_character_that_makes_it_certain(check, text, verdict):
    assert Judge([check]).many([text[:-1], text], ended=False) == [None, verdict]
