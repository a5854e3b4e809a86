"""`why`, on a model whose causes are known."""

import json
import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import tokenwalk
from tests.support.fake_server import FakeServer
from tests.support.reader_model import ReaderModel
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.jobs.why.job import WhyJob
from tokenwalk.engine.jobs.why.target import find_target
from tokenwalk.engine.results.report import Table, spell
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.models.load import Choice
from tokenwalk.models.model import Capabilities, Prediction

TEXT = "It is grey. It purrs. It is old. It is a"


def loaded(model=None, **options):
    predictor = Predictor(model or ReaderModel(**options)).keeping(None)
    return tokenwalk.Model(Handle(Choice("reader"), predictor=predictor))


def cause_of(result):
    return result.cause and [result.parts[at].text for at in result.cause.parts]


def printed(result):
    rows = (
        row
        for each in result.report()
        for row in ([line.cells for line in each.lines] if isinstance(each, Table) else [[each]])
    )
    return "\n".join(" ".join(map(spell, row)) for row in rows)


def test_each_deletion_names_the_word_of_a_longer_target_that_it_moves_most():
    model = loaded()
    assert 'the cause, most on "cat"' in printed(model.why(TEXT, " the and cat", by="sentence"))
    assert "most on" not in printed(model.why(TEXT, " the cat", target="cat"))
    assert re.search('most on "[東京]"', printed(tokenwalk.load().why("東京です。 Again:", "東京")))


def test_a_word_that_occurs_twice_is_told_apart():
    table = printed(loaded().why("It purrs big. It is old purrs grey. It is a", " cat"))
    assert '"purrs" (1 of 2)' in table and '"purrs" (2 of 2)' in table


def test_score_confirms_every_figure():
    model = tokenwalk.load()
    result = model.why("Once upon a time", " there was")

    def logprob(prompt):
        return sum(each.logprob for each in model.score(" there was", after=prompt).tokens)

    assert result.logprob == pytest.approx(logprob("Once upon a time"), abs=1e-4)
    for part, left in zip(result.parts, ["upon a time", "Once a time", "Once upon time", "Once upon a"], strict=True):
        assert part.effect == pytest.approx(result.logprob - logprob(left), abs=1e-4)


def test_a_fact_stated_twice_is_found_though_neither_statement_has_an_effect():
    result = loaded().why("It purrs. It is grey. Now it purrs. It is a", "cat", by="sentence")
    assert cause_of(result) == ["It purrs.", " Now it purrs."] and result.cause.effect > 8
    assert [part.effect for part in result.parts] == [0, 0, 0, 0]
    assert 'Without "It purrs." + "Now it purrs.", 84.4% becomes 0.0245%.' in printed(result)


def test_a_short_prompt_gets_words_and_a_long_one_the_words_of_the_sentences_that_matter():
    assert cause_of(loaded().why(TEXT, "cat")) == [" purrs."]
    result = loaded().why("It is big. " * 8 + TEXT, "cat")
    assert cause_of(result) == [" It purrs."]
    assert [(word.text, word.effect > 8) for part in result.parts for word in part.parts] == [
        (" It", False),
        (" purrs.", True),
    ]


def test_the_lead_in_is_no_cause_unless_nothing_before_it_is():
    assert cause_of(loaded().why("It is grey. What purrs is a", "cat")) == [" purrs"]
    result = loaded().why("It is grey. What purrs is a", "cat", by="sentence")
    assert result.cause is None and result.parts[1].lead_in and result.parts[1].effect > 8
    assert "Nothing before the last sentence" in printed(result) and "use --by word" in printed(result)


def test_it_says_so_when_nothing_in_the_prompt_matters():
    result = loaded().why("It is grey. It is old.", "the")
    assert result.to_dict()["cause"] is None and "Nothing in the prompt accounts for it" in printed(result)


@pytest.mark.parametrize(
    ("prompt", "reply", "options"),
    [
        (TEXT + " ", "cat", {"rather_than": "dog"}),
        (TEXT, " cat", {"rather_than": " dog"}),
        (TEXT, "the cat and", {"target": "cat", "rather_than": "dog"}),
        (TEXT, "the cat and", {"target": " ca", "rather_than": " dog"}),
    ],
)
def test_a_lead_is_the_same_wherever_the_spaces_are_typed(prompt, reply, options):
    result = loaded().why(prompt, reply, **options)
    assert (result.target, result.rather_than, result.logprob) == (" cat", " dog", pytest.approx(10))
    assert "".join(part.text for part in result.parts) == TEXT


@pytest.mark.parametrize(
    ("prompt", "reply", "target", "rival", "before", "expected"),
    [
        (TEXT, " is 12 and", "12", "36", " is ", ("12", "36")),  # a digit's space is a token of its own
        (TEXT, " is 12 and", "12", " 36", " is ", ("12", "36")),
        (TEXT, " is 12 and", " 12", "36", " is", (" 12", " 36")),
        (TEXT, " is 12 and", "12", "old", " is", (" 12", " old")),
        (TEXT, " is old", "old", "12", " is", (" old", " 12")),
        (TEXT, " is 12", "2", "8", " is 1", ("2", "8")),
        (TEXT, " is $12", "12", "36", " is $", ("12", "36")),
        (TEXT, " walked", "ed", "ing", " walk", ("ed", "ing")),
        (TEXT, " cat,", ",", "and", " cat", (",", " and")),
        (TEXT, " is\n12", "\n12", "36", " is", ("\n12", "\n36")),
        (TEXT, "12", None, "36", "", (" 12", " 36")),
        (TEXT + " ", "12", None, "36", "", (" 12", " 36")),
        (TEXT + " ", "is 12", "12", "36", " is ", ("12", "36")),
        (TEXT + "\n", "12", None, "36", "", ("12", "36")),
    ],
)
def test_the_rival_takes_exactly_the_target_s_place(prompt, reply, target, rival, before, expected):
    vocabulary = ReaderModel().vocabulary
    _, found = find_target(vocabulary, Prompt(prompt), reply, target, rival, verbatim=False)
    assert [vocabulary.spell(ids).decode() for ids in (found.before, found.tokens, found.rival)] == [before, *expected]
    assert (*found.before, *found.rival) == vocabulary.encode(before + expected[1])


def test_a_tool_s_definition_and_its_result_are_parts():
    tools = [{"name": "look"}, {"name": "barks"}]
    turns = [{"role": "user", "content": "What is it?"}, {"role": "tool", "content": "It purrs."}]
    request = {"messages": turns, "tools": tools}
    parts = loaded(chat=True).why(" dog", messages=request, by="turn").parts
    assert [(part.turn, part.tool, part.effect > 5) for part in parts] == [
        (None, 0, False),
        (None, 1, True),
        (0, None, False),
        (1, None, False),
    ]
    assert cause_of(loaded(chat=True).why(" cat", messages=request, by="turn")) == ["It purrs."]


def test_too_many_parts_are_joined_or_refused_at_once():
    model, text = ReaderModel(), "a\n" * 300 + "It purrs."
    with pytest.raises(tokenwalk.InputError, match="301 sentences, and the limit is 256"):
        loaded(model).why(text, "cat", by="sentence")
    with pytest.raises(tokenwalk.InputError, match="context is 2,048"):
        loaded(model).why(text * 4, "cat")
    assert not model.asked
    result = loaded(model).why(text[-150:], "cat")
    assert result.by == "passage" and len(result.parts) <= 64 and cause_of(result)[0].endswith("It purrs.")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([TEXT], {}, "give a REPLY to explain, or a check"),
        ([TEXT, "cat"], {"match": "cat"}, "not both"),
        ([TEXT, ""], {}, "REPLY is empty"),
        (["", "cat"], {}, "no text to delete"),
        ([TEXT, "cat"], {"target": "dog"}, "does not hold 'dog'"),
        ([TEXT, "cat"], {"rather_than": "cat"}, "the target itself"),
        ([TEXT], {"match": "cat", "target": "cat"}, "does not go with a check"),
    ],
)
def test_a_mistake_is_named(arguments, options, message):
    with pytest.raises(tokenwalk.InputError, match=message):
        loaded().why(*arguments, **options)


class Server(ReaderModel):
    can = Capabilities(top=2, costly=True)

    def predict(self, queries, stop):
        def listed(logits):
            logprobs = logits - np.logaddexp.reduce(logits)
            logprobs[logprobs < np.sort(logprobs)[-2]] = -np.inf
            return Prediction(logprobs, 1 - float(np.exp(logprobs).sum()))

        return [
            listed(each.logits - 6 * (np.arange(len(each.logits)) == 265)) for each in super().predict(queries, stop)
        ]


def test_what_a_server_hides_is_unknown_but_bounded_and_its_requests_are_told_first():
    server = Server()
    with pytest.warns(tokenwalk.TokenwalkWarning, match="after 5 to 17 prompts"):
        result = loaded(server).why(TEXT, "cat", by="sentence")
    assert 5 <= len(server.asked) <= 16 and cause_of(result) == [" It purrs."]
    true = loaded().why(TEXT, "cat", by="sentence").cause.effect
    assert result.cause.effect is None and 6 < result.cause.effect_at_least < true
    assert "? (at most 0.0910%)" in printed(result)
    with pytest.warns(tokenwalk.TokenwalkWarning):
        hidden = loaded(server).why(TEXT, "dog").to_dict()
    assert hidden["logprob"] is None and {part["effect"] for part in hidden["parts"]} == {None}


def test_a_deletion_that_makes_the_reply_impossible_is_still_json():
    result = tokenwalk.load("toy").why("Aurore likes eating", "bread")
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["parts"][1]["impossible"]
    assert result.logprob == pytest.approx(math.log(0.43)) and "impossible" in printed(result)


def test_a_rate_names_the_sentence_to_remove_and_none_that_changes_nothing():
    result = loaded(chat=True).why("It purrs. It is old.", system="Be brief. It barks.", match="^ cat$", seed=1)
    assert [part.comparison.verdict for part in result.parts] == ["same", "better", "worse", "same"]
    assert re.search(r'Remove "It barks.": without it, \d+% becomes \d+%', printed(result))
    assert set(result.to_dict()) >= {"start", "parts"} and result.rows()[1]["verdict"] == "better"
    assert result.to_svg().count("#8fbfe6") == 3  # two words, and the legend


def test_the_picture_and_the_notebook_show_text_as_text(tmp_path):
    result = loaded().why("<b>$x$ & \x1b[1m. It purrs.\nIt is a", "cat", output=tmp_path / "why.svg")
    texts = [each.text for each in ElementTree.parse(tmp_path / "why.svg").iter() if each.tag.endswith("text")]
    assert "<b>$x$" in texts and "purrs." in texts
    html = result._repr_html_()
    assert "&lt;b&gt;" in html and "\x1b" not in html and "$x$" not in html and "without this: 0.0245%" in html


def test_the_last_layer_is_the_prediction_and_a_table_has_none():
    step = tokenwalk.load().next("Once upon a", top=3, layers=True)
    assert step.layers[-1].id == step.candidates[0].id and len(step.layers) == len(step.candidates[2].layers) > 1
    assert [(each.layers[-1].logprob, each.layers[-1].rank) for each in step.candidates] == [
        (each.logprob, each.rank) for each in step.candidates
    ]
    assert "layers" not in tokenwalk.load().next("Once upon a").to_dict()
    with pytest.raises(tokenwalk.InputError, match="local ONNX model"):
        tokenwalk.load("toy").next("Aurore", layers=True)


def test_a_part_that_speaks_against_the_target_does_not_hide_the_cause():
    result = loaded().why("It barks. It purrs. It is a", "cat", rather_than="dog", by="sentence")
    assert [round(part.effect) for part in result.parts] == [-12, 10, 0] and cause_of(result) == [" It purrs."]


def test_a_server_gives_the_figure_of_next_within_the_requests_that_were_announced(shell):
    with FakeServer() as server:
        candidates = shell.json("next", " the cat the", "--top", 0, "--model", server.url)["candidates"]
        best = next(each for each in candidates if each["text"].isascii() and each["text"].isalpha())
        before = len(server.requests)
        _, printed, errors = shell("why", " the cat the", best["text"], "--verbatim", "--json", "--model", server.url)
        asked = sum(each.path == "/completion" for each in server.requests[before:])
    least, most = map(int, re.search(r"about (\d+) to (\d+) requests", errors).groups())
    assert json.loads(printed)["logprob"] == pytest.approx(best["logprob"]) and least <= asked <= most


def test_a_target_is_a_whole_word_where_there_is_one_and_the_last_sentence_can_hold_the_cause(gpt2, shell):
    shell.models["gpt2"] = gpt2
    model = tokenwalk.load()
    assert model.why("Hi.", " This is it", target="is").logprob == pytest.approx(
        model.score(" is", after="Hi. This").logprob, abs=1e-3
    )
    story = (
        "It was a calm and sunny day down at the harbour. The ferry was due to leave at noon. "
        "When Captain Morgan came aboard, the whole crew stood up and shouted, Good morning, Captain"
    )
    assert 'It comes from the last sentence: without "Morgan"' in model.why(story, " Morgan").conclusion()


def paragraphs(*facts, count=6):
    """A long prompt with "It purrs." as each (paragraph, sentence) of `facts`."""
    sentences = [["It purrs." if (p, s) in facts else "It is big old grey." for s in range(8)] for p in range(count)]
    return "\n\n".join(map(" ".join, sentences))


def test_a_long_prompt_goes_from_paragraphs_to_sentences_to_words():
    model, text = ReaderModel(), paragraphs((2, 5)) + "\n\nIt is a"
    result = loaded(model).why(text, "cat")
    assert (result.by, result.cause.parts, result.cause.sentences.texts) == ("paragraph", (2,), (" It purrs.",))
    assert "".join(part.text for part in result.parts) == text and len(model.asked) < 30
    assert [word.effect > 8 for word in result.parts[2].parts[5].parts] == [False, True]
    assert '\n  "It purrs." 0.0245% +8.14 the cause\n    "purrs." 0.0245%' in printed(result)
    assert 'Without "It purrs.", 84.4% becomes' in printed(result) and "partial" not in result.to_dict()
    assert result.to_svg().count("#f5a95c") == 2  # one word, and the legend
    assert not any(part.parts for part in loaded().why(text, "cat", by="paragraph").parts)


@pytest.mark.parametrize("facts", [[(1, 2), (4, 0)], [(3, 1), (3, 6)], [(0, 0), (5, 7)]], ids=str)
def test_a_fact_stated_twice_is_found_within_one_paragraph_or_two(facts):
    result = loaded().why(paragraphs(*facts) + " It is a", "cat")
    assert result.cause.sentences.parts == tuple(paragraph for paragraph, _ in facts)
    assert 'Without "It purrs." + "It purrs.", 84.4% becomes 0.0245%.' in printed(result)
    assert result.parts[-1].text == " It is a" and result.parts[-1].lead_in


@pytest.mark.parametrize("facts", [[(1, 5)], [(1, 2), (4, 0)]], ids=str)
def test_far_from_the_end_sentences_are_screened_in_a_short_prompt_and_confirmed_in_the_whole(facts):
    model, text = ReaderModel(context=4096), paragraphs(*facts, count=16) + "\n\nIt is a"
    result = loaded(model).why(text, "cat")
    assert result.cause.sentences.texts[0] == " It purrs." and len(result.cause.sentences.parts) == len(facts)
    assert result.cause.sentences.effect == pytest.approx(result.cause.effect)
    (sentence,) = result.parts[1].parts
    assert [word.text for word in sentence.parts] == [" purrs."] * (len(facts) == 1)
    whole = len(model.vocabulary.encode(text))
    assert sum(whole - 9 < len(query.ids) < whole for (query,) in model.asked) <= 5
    assert "".join(each.text for each in result._shaded(result.parts)) == text


def test_what_the_short_prompt_suggests_is_dropped_if_the_whole_does_not_bear_it_out():
    class Distracted(ReaderModel):
        """In a short text, another sentence gives it away."""

        def logits(self, ids):
            text = self.vocabulary.spell(ids).decode()
            if len(text) < 400:
                text = text.replace("purrs", "is").replace("It is old.", "It purrs.")
            return super().logits(self.vocabulary.encode(text))

    text = paragraphs((1, 5), count=16).replace("It purrs.", "It is old. It purrs.") + "\n\nIt is a"
    assert loaded(Distracted(context=4096)).why(text, "cat").cause.sentences.texts == (" It purrs.",)


def test_the_short_prompt_keeps_what_speaks_for_the_rival_and_a_sentence_that_only_it_needs_is_dropped():
    class Hinted(ReaderModel):
        """In a short text a second sentence gives the answer away too."""

        def logits(self, ids):
            text = self.vocabulary.spell(ids).decode()
            short.extend([text] * (len(text) < 600))
            return super().logits(
                self.vocabulary.encode(text.replace("is old.", "purrs.") if len(text) < 600 else text)
            )

    short = []
    text = "It barks.\n\n" + paragraphs((1, 5), count=16).replace("It purrs.", "It is old. It purrs.") + "\n\nIt is a"
    result = loaded(Hinted(context=4096)).why(text, "cat", rather_than="dog")
    assert result.cause.sentences.texts == (" It purrs.",) and short and all("barks" in each for each in short)


def test_the_paragraph_that_the_reply_continues_is_the_cause_only_if_no_other_is():
    for fact, lead_in in ((1, True), (2, False)):
        result = loaded().why(paragraphs((fact, 3), count=3) + " It is a", "cat", by="paragraph")
        assert (len(result.parts), result.cause.parts, result.parts[2].lead_in) == (3, (fact,), lead_in)


def test_the_paragraph_is_told_before_the_end_and_each_result_so_far_says_that_it_is_partial():
    job, early, shares = WhyJob(paragraphs((2, 5)) + "\n\nIt is a", "cat"), [], []
    for progress in job.run(loaded()._handle):
        if progress.partial:
            so_far = progress.partial()
            early += [(progress.found, so_far)] * bool(progress.found)
            shares.append(progress.done / progress.total)
            assert so_far.to_dict()["partial"] and ("has not ended" in printed(so_far)) == (so_far.cause is None)
    ((found, so_far),) = early
    assert found.startswith('Without "It is big') and so_far.cause.parts == (2,) and not so_far.cause.sentences
    assert shares[0] == 0 and 0.8 < shares[-1] < 1


@pytest.mark.parametrize(
    ("prompt", "reply", "options", "preferred"),
    [
        (TEXT, "dog", {"rather_than": "cat"}, " cat"),
        (TEXT, "the", {}, " cat"),
        (TEXT, "cat", {"rather_than": "the"}, None),
        (TEXT, "cat", {}, None),
        (TEXT, "the cat", {}, None),  # a longer text nearly always holds some token that is not the favourite
    ],
)
def test_an_unlucky_draw_is_told_first_and_points_to_the_sampler(prompt, reply, options, preferred):
    result = loaded().why(prompt, reply, **options)
    assert (result.unlucky, result.preferred) == (bool(preferred), preferred)
    first = printed(result).splitlines()[1]
    assert ("unlucky draw" in first and "sampler" in first) == bool(preferred)
    assert reply != "the" or '" cat" 7.4 times as likely' in first
