"""What each kind of check passes, and the reasons that it gives."""

import json

import pytest

from tokenwalk import InputError
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.checks.rule import CheckContext

INVOICE = {"vendor": "Acme", "total": 850}
CALL = {"name": "get_weather", "arguments": {"city": "Paris"}}


def expecting(value, **known):
    return Judge([Check.read("expected", value, print)], **known)


def fitting(schema, **known):
    return Judge([Check("match-schema", json.dumps(schema))], **known)


def reasons(judge, text):
    verdict = judge.verdict(text, ended=True)
    assert verdict.passes is (not verdict.reasons)
    return list(verdict.reasons)


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


@pytest.mark.parametrize(
    ("wanted", "passing", "failing"),
    [
        (
            "3",
            ["3", "3.0", "**3**", "Three.", "It is 3.", "是3个", "6/2"],
            ["3.5", "13", "-3", "3/4", "3 or 4", "v1.3", ""],
        ),
        ("500", ["$500.00", "5e2"], ["It costs 1,500 dollars", "500,000", "It is not 500.", "400-500"]),
        ("-5", ["The answer is −5", "x = -5", "-$5"], ["5", "10-5"]),
        ("1,000", ["1000", "1,000.", "\\boxed{1{,}000}", "1 thousand"], ["1,0000", "1.000"]),
        ("0.5", ["1/2", "\\frac{1}{2}", ".5", "1/2 or 0.5"], ["5", "1/0"]),
        ("1249,5", ["1,249.50", "1.249,50 €", "１２４９.５"], ["1249", "12495", "1249,5,1"]),
        ("５", ["5"], ["3,5", "5,5"]),
        (
            "2",
            ["2^\\circ", "2 m^3", '{"final_answer": "2", "n": 1}'],
            ["\\boxed{2^{10}}", "2\\sqrt{3}", "3√2", "2 1/2", "5^2"],
        ),
        ("2.5", ["The answer is 2 1/2", "2\\frac{1}{2}"], ["minus 2.5"]),
        (
            "1",
            ["One.", "The answer is one", "3 minus 1"],
            ["1 000 euros", "No one knows.", '{"answer": 18, "confidence": 1}'],
        ),
        ("B", ['{"answer": "B", "not": "C"}'], ["<thinking>B</thinking>Unsure"]),
        ("spam", ["Spam", "I cannot spam"], ["not spam", "It isn't **spam**"]),
        ("false", ["No.", "False", "I would say no."], ["Yes, false alarms happen", "Not false"]),
        ("9", ["It opens at 9am and closes at 5."], ["It opens at 9:30", "2025-09-09"]),
        (
            "24",
            [
                "First 6 × 4 = 24.\n#### 24",
                "So it is \\boxed{24}, from 2 boxes.",
                "**Answer:** $24\nThat took 3 steps.",
                "24\n\nThere are 6 boxes of 4.",
                "She has 6*4=<<6*4=24>>24 eggs in 2 days",
                "#### 1. Count\nThere are 24.",
                "Answer: 6 * 4 = 24",
                "It is 24, not 26.",
                "20 + 4 = 24\nA: 24",
            ],
            [
                "The total is $24.\nAna pays with $50.\nShe gets $26 in change.",
                "Her change is 50 - 24 = 26.",
                "The answer is 24. Wait, the answer is 25.",
                "The answer is 25, as 24 is too few.",
                "<think>24</think>25",
            ],
        ),
        ("6 * 3 = 18\n#### 18", ["18 dollars"], ["6"]),
        ("007", ["Agent 007."], ["7"]),
        (
            "A",
            ["A", "(a)", "A) a mammal", "**A.** Yes", "The answer is A.", "I would pick A", "B) no\nA) yes\nAnswer: A"],
            ["The answer is C, a mammal.", "A mammal.", "A or B", "The answer is a mammal", "B, not A", "A) x\nB) y"],
        ),
        ("C", ["It is written in C.", "\\boxed{\\text{C}}", "Option C is right"], ["C++", "C#", "25°C", "C-3PO"]),
        (
            "No",
            ["No", "no.", "**No**, yes men lie", "In short, no.", "No it is not"],
            ["Yes, there is no doubt.", "No one"],
        ),
        ("yes", ["No one doubts it. The answer is yes", "Yes it is"], ["Yes or no?", "eyes", "No. Yes, I mean no."]),
        ("toxic", ["Toxic!", "_toxic_", "a - toxic"], ["non-toxic", "toxic-free", "intoxicated"]),
        ("부산", ["부산입니다"], ["서울입니다", "동부산"]),
        ("Anna's", ["It’s Anna’s."], ["Annas"]),
        ("New  York", ["new\nyork", "New York是"], ["New Yorker"]),
        ("caf\u00e9", ["CAFE\u0301"], ["cafe"]),
        ("cafe", ["cafe."], ["cafe\u0301"]),
        ("500 dollars", ["about 500 dollars"], ["1,500 dollars", "-500 dollars"]),
        (["bread", 7], ["Bread", "7.0"], ["jam"]),
        (True, ["True."], ["False"]),
    ],
)
def test_a_value_is_compared_as_a_person_would(wanted, passing, failing):
    judge = expecting(wanted)
    assert [text for text in passing if not judge(text)] == []
    assert [text for text in failing if judge(text) is not False] == []


@pytest.mark.parametrize(
    ("wanted", "text", "why"),
    [
        (INVOICE, '{"vendor": "ACME", "total": 850.0, "note": "x"}', []),
        (INVOICE, 'Here it is:\n```json\n{"vendor": "Acme", "total": 850}\n```', []),
        (INVOICE, '{"vendor": "Acme", "total": "$850"}', ["total is wrong"]),
        (INVOICE, '{"vendor": "Acne"}', ["vendor is wrong", "total is missing"]),
        (INVOICE, '{"vendor": "Acme", "total": 850, "total": 1}', ["total is given twice"]),
        (INVOICE, '{"vendor": "Acme", "total": 850', ["unfinished JSON"]),
        (INVOICE, '[{"vendor": "Acme", "total": 850}]', ["the JSON is not an object"]),
        (INVOICE, "Acme, 850", ["not JSON"]),
        (INVOICE, call("file", vendor="Acme", total=850), []),
        ({"paid": True}, '{"paid": 1}', ["paid is wrong"]),
        ({"a": {"b": [{"c": 1}, {"c": 2}]}}, '{"a": {"b": [{"c": 1}, {"c": 3}]}}', ["a.b[].c is wrong"]),
        ({"a": [1]}, '{"a": [1, 1]}', ["a has too many items"]),
        (CALL, call("get_weather", city="Paris", unit="C"), []),
        (CALL, call("get_time", city="Paris") + call("get_weather", city="Paris"), []),
        (CALL, call("get_time", city="Rome"), ["called get_time, not get_weather"]),
        (CALL, call("Get_Weather", city="Paris"), ["called Get_Weather, not get_weather"]),
        (CALL, call("get_time") + call("get_weather", city="Rome"), ["city is wrong"]),
        (CALL, "It is sunny.", ["no tool call"]),
        ({"zip": "75001"}, "<function=f><parameter=zip>75001</parameter></function>", []),
        ({"zip": 75001}, "<function=f><parameter=zip>75001</parameter></function>", []),
        (18, "It is 26.", ["wrong number"]),
        (18, "No idea.", ["no number"]),
        ("A", "C) a mammal", ["chose C, not A"]),
        ("no", "Yes.", ["said yes, not no"]),
        ("Paris", "Rome", ["does not say Paris"]),
        ("Paris", "<think>Paris", ["no answer after its thoughts"]),
    ],
)
def test_the_reasons_of_an_expected_value(wanted, text, why):
    assert reasons(expecting(wanted), text) == why


@pytest.mark.parametrize(
    "prompt",
    [
        "Classify the ticket as billing, shipping, technical, account or refund. Reply with the label only.",
        'Labels: ["account", "shipping"]',
        "Is this about account or shipping?",
        "Pick one.\n- shipping: parcels\n- account (logins)\n",
        "Answer with one of shipping/account and nothing else",
    ],
)
def test_the_label_given_instead_is_found_in_the_prompt(prompt):
    assert reasons(expecting("shipping", prompt=prompt), "The Account team") == ["named account, not shipping"]
    assert reasons(expecting("shipping", prompt=prompt), "The ticket") == ["does not say shipping"]


def test_a_label_is_not_found_inside_a_longer_one():
    judge = Judge([Check("expected", "good").within(CheckContext(labels=("good", "very good", "good enough")))])
    assert reasons(judge, "Very good") == ["named very good, not good"] and judge("good enough") is False
    assert judge.many(["good e", "good.", "good one"], ended=False) == [None, True, True]
    assert reasons(expecting("spam", prompt="Is it spam or not spam?"), "not spam") == ["named not spam, not spam"]


def test_the_first_and_longest_label_is_the_one_named():
    check = Check("expected", "neutral").within(CheckContext(labels=("good", "very good", "bad")))
    assert reasons(Judge([check]), "Very good, or bad") == ["named very good, not neutral"]


SCHEMA = {
    "type": "object",
    "properties": {
        "total": {"type": "number", "minimum": 0},
        "kind": {"enum": ["bill", "quote"]},
        "lines": {"type": "array", "items": {"required": ["price"]}},
    },
    "required": ["total", "kind"],
    "additionalProperties": False,
}


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('{"total": "1", "kind": "memo"}', ["total is not a number", "kind is wrong"]),
        ('{"total": -1, "x": 1}', ["total is too small", "kind is missing", "x is not allowed"]),
        ('{"total": 1, "kind": "bill", "lines": [{}, {}]}', ["lines[].price is missing"]),
        ("[]", ["the JSON is not an object"]),
        ('```json\n{"total": 1, "kind": "bill"}\n```', ["not JSON"]),
        ('{"total": 1, "kind": "bill"} Done!', ["text after the JSON"]),
        ('<tool_call>{"total": 1}}</tool_call>', ["a tool call that cannot be read"]),
    ],
)
def test_a_schema_s_faults_name_the_field(text, why):
    assert reasons(fitting(SCHEMA), text) == why


def test_a_schema_names_the_tool_that_was_called_instead():
    judge = fitting({"properties": {"name": {"const": "get_weather"}}})
    assert reasons(judge, call("get_time")) == ["called get_time, not get_weather"]


@pytest.mark.parametrize(
    ("check", "part"),
    [
        (Check("not-match", "sorry"), "I am sorry"),
        (Check("match", "^(?!.*sorry)"), "I am sorry"),
        (Check("expected", "18"), "is 26"),
        (Check("expected", json.dumps(INVOICE)), '"total": 85'),
    ],
)
def test_the_excerpt_is_the_part_that_matters(check, part):
    filler = "".join(f"and so {word} " for word in "abcdefghijklmnop")
    text = f'{filler}{{"vendor": "Acme", "total": 85}} {filler}I am sorry. The answer is 26. {filler}'
    excerpt = Judge([check]).verdict(text, ended=True).excerpt
    assert part in excerpt and len(excerpt) <= 62


def test_a_pattern_that_fails_only_by_space_says_so_and_shows_it():
    judge = Judge([Check("match", "^yes$")])
    assert judge.verdict(" yes", ended=True) == (False, ("space before ^yes$",), " yes")
    assert judge.verdict("yes ", ended=True) == (False, ("space after ^yes$",), "yes ")
    assert reasons(judge, " no") == ["does not match ^yes$"]


def test_every_failing_check_gives_its_reason():
    judge = Judge([Check("match", "a"), Check("not-match", "b"), Check("match-json"), Check("match", "c")])
    assert reasons(judge, "bc") == ["does not match a", "matches b", "not JSON"]


def test_a_walk_that_is_cut_off_in_a_loop_fails_unless_it_has_passed():
    looping, judge = "Well. " + "It is a city of the south. " * 4 + "It is a", Judge([Check("match", "Canberra")])
    assert judge.verdict(looping, ended=False).passes is None
    assert judge.verdict(looping, ended=False, cut=True)[:2] == (False, ("loops",))
    assert judge.verdict(looping, ended=True, cut=True).reasons == ("loops",)
    assert judge.verdict("<think>" + looping, ended=False, cut=True).reasons == ("loops",)
    assert all(judge.verdict("Canberra. " + looping, ended=ended, cut=True).passes for ended in (True, False))
    assert Judge([Check("not-match", "sorry")]).verdict(looping, ended=True, cut=True).reasons == ("loops",)
    assert judge.verdict(looping[:70], ended=False, cut=True).passes is None
    assert judge.verdict(" ".join(map(str, range(99))), ended=False, cut=True).passes is None


def test_many_texts_take_one_round_trip_and_a_safe_check_takes_none(monkeypatch):
    from tokenwalk.engine.checks import judge as module

    trips, confined = [], module._confined
    risky = Judge([Check("match", "^(ab)+$")])
    monkeypatch.setattr(module, "_confined", lambda *arguments: trips.append(1) or confined(*arguments))
    assert risky.many(["abab", "aba", "<think>"], ended=True) == [True, False, False] and len(trips) == 1
    safe = Judge([Check("match", r"(?i)^\s*(yes|no)\b"), Check("match-schema", json.dumps(SCHEMA))])
    assert safe.many(["maybe"], ended=False) == [False] and len(trips) == 1


@pytest.mark.parametrize("value", ["", " ", [], ["a", ""], [None], float("nan"), '[{{"a": 1}}]', '{"a": }', {"a": {1}}])
def test_an_expected_value_that_cannot_be_used_is_refused(value):
    with pytest.raises(InputError, match="expected"):
        expecting(value)
