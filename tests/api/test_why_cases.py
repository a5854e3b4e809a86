"""`why` on a pass rate: over a table of cases, by paragraph, and stopped early."""

import json

import pytest

import tokenwalk
from tests.api.test_why import loaded, paragraphs, printed
from tests.support.reader_model import ReaderModel
from tokenwalk.engine.jobs.why.job import WhyJob

SYSTEM = "Be brief. It barks. It is old."
# "barks" makes the model say dog. That fails the cats, and is all that passes the dog.
ROWS = [
    *({"id": f"cat{number}", "q": f"It purrs {number}", "match": "^ cat$"} for number in (1, 2, 3)),
    {"id": "dog", "q": "It is big", "match": "^ dog$"},
    {"id": "loud", "q": "It barks", "match": "^ dog$"},
]
OPTIONS = {"seed": 1, "max_tokens": 1}


def verdicts(result):
    return {part.text: part.comparison.verdict for part in result.parts}


def test_the_sentence_that_hurts_is_named_with_the_cases_that_it_moves():
    result = loaded(chat=True).why("{{q}}", system=SYSTEM, cases=ROWS, **OPTIONS)
    assert verdicts(result) == {"Be brief.": "same", " It barks.": "better", " It is old.": "same"}
    part = json.loads(json.dumps(result.to_dict()))["parts"][1]
    assert (sorted(part["hurts"]), part["helps"], part["rate"]["n"]) == (["cat1", "cat2", "cat3"], ["dog"], 160)
    assert [case["comparison"]["verdict"] for case in part["cases"][3:]] == ["worse", "same"]
    assert part["chance"]["low"] < (3 * 0.844 + 0 + 0.975) / 5 < part["chance"]["high"] + 0.001
    assert "helps 1 case (dog)" in printed(result) and 'Remove "It barks."' in printed(result)
    assert result.rows()[1]["helps"] == "dog" and "of 5 cases" in result.to_svg()


def test_each_figure_is_that_of_odds_on_the_prompt_without_the_part():
    model = loaded(chat=True)
    result = model.why("{{q}}", system=SYSTEM, cases=ROWS, n=8, **OPTIONS)
    for system, rated in ((SYSTEM, result), ("Be brief. It is old.", result.parts[1])):
        odds = model.odds("{{q}}", system=system, cases=ROWS, n=8, **OPTIONS).results[0]
        assert [case.rate.matched for case in rated.cases] == [case.matched for case in odds.cases]


def turns(*pairs):
    return [{"role": role, "content": content} for role, content in pairs]


@pytest.mark.parametrize(
    ("text", "options", "rows", "expected"),
    [
        ("It barks. Say: {{q}}. Now. {{id}}", {}, ROWS, [(None, "It barks."), (None, " Say:"), (None, " Now.")]),
        ("It barks. {{q}}", {"system": "Be brief."}, ROWS, [(0, "Be brief."), (1, "It barks.")]),
        ("{{q}}", {"system": "It barks. You are {{id}}"}, ROWS, [(0, "It barks."), (0, " You are")]),
        (
            None,
            {"messages": turns(("user", "Hi."), ("assistant", "Yes."), ("user", "{{q}}\nIt barks."))},
            ROWS,
            [(0, "Hi."), (1, "Yes."), (2, "\nIt barks.")],
        ),
        (
            None,
            {},
            [{"messages": turns(("system", "It barks. Hi."), ("user", row["q"])), "match": "cat"} for row in ROWS[:3]],
            [(0, "It barks."), (0, " Hi.")],
        ),
        (
            None,
            {},
            [{"prompt": f"Hi. Ask: {q}\nIt barks. Go on", "match": "cat"} for q in ("It purrs 2", "a purrs", "purrs")],
            [(None, "Hi."), (None, " Ask:"), (None, "\nIt barks."), (None, " Go on")],
        ),
    ],
    ids=[
        "around placeholders",
        "in two turns",
        "a system with a placeholder",
        "a conversation",
        "in every row",
        "at the ends of every row",
    ],
)
def test_the_shared_text_is_found_wherever_it_is_and_no_case_s_own_text_is_deleted(text, options, rows, expected):
    model = ReaderModel(chat=expected[0][0] is not None)
    result = loaded(model).why(text, cases=rows, n=16, **options, **OPTIONS)
    assert [(part.turn, part.text) for part in result.parts] == expected
    assert [part.text.strip() for part in result.harmful()] == ["It barks."]
    prompts = {model.vocabulary.spell(query.ids).decode() for batch in model.asked for query in batch}
    assert all("{{" not in prompt for prompt in prompts)
    assert sum("It purrs 2" in prompt for prompt in prompts) == 1 + len(result.parts)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["{{q}}"], {"cases": ROWS}, "share no text"),
        (["a. {{q}}", "cat"], {"cases": ROWS}, "without a REPLY"),
        (["a. {{q}}"], {"cases": ROWS, "target": "cat"}, "about a REPLY"),
        (["a. {{q}}"], {"cases": [ROWS[0], {"q": "b"}]}, "has no check"),
        (["A b. " * 15 + "{{q}}"], {"cases": [{"q": str(q)} for q in range(999)], "match": "a", "n": 9999}, "limit"),
    ],
)
def test_a_mistake_is_named_before_any_walk(arguments, options, message):
    model = ReaderModel()
    with pytest.raises(tokenwalk.InputError, match=message):
        loaded(model).why(*arguments, **options)
    assert not model.asked


def test_a_long_prompt_s_harmful_paragraph_is_opened_into_sentences():
    text = paragraphs((0, 0), (3, 4)).replace("grey. It purrs.", "grey. It barks.")
    result = loaded().why(text, match="cat", **OPTIONS)
    assert (result.by, len(result.parts), result.harmful()) == ("paragraph", 6, [result.parts[3]])
    assert [len(part.parts) for part in result.parts] == [0, 0, 0, 8, 0, 0]
    assert 'Remove "It barks."' in printed(result) and result.to_svg().count("#8fbfe6") == 3


@pytest.mark.parametrize(
    "question", [{"prompt": "{{q}}", "cases": ROWS}, {"prompt": "It purrs", "match": "cat"}], ids=["cases", "a prompt"]
)
def test_each_result_so_far_compares_only_what_is_finished(question):
    job, handle = WhyJob(system=SYSTEM, n=16, **question, **OPTIONS), loaded(chat=True)._handle
    results = [progress.partial() for progress in job.run(handle) if progress.partial]
    sizes = {(len(result.parts), len(result.cases)) for result in results}
    assert len(sizes) > 2 and all(result.to_dict()["partial"] and "So far" in printed(result) for result in results)
    assert all(part.rate.n == result.start.n for result in results for part in result.parts)
