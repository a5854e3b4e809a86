"""A table of cases, variants of them, and the gate."""

import csv
import json
from xml.etree import ElementTree

import pytest
from pytest import approx

import tokenwalk
from tests.support.table_model import TableModel, chat_model
from tokenwalk.engine.cases.expectations import checks_of
from tokenwalk.engine.cases.placeholders import Placeholders
from tokenwalk.engine.checks.judge import Judge
from tokenwalk.engine.jobs.odds.saved import read_run
from tokenwalk.engine.stats.paired import Pairs

EATING = "Aurore likes eating"
CASES = [
    {"id": "bread", "prompt": EATING, "match": "bread"},
    {"id": "any", "prompt": EATING, "match": "."},
    {"id": "cheese", "prompt": EATING, "ideal": ["CHEESE", "pizza"], "temperature": 0.5},
]
USER = {"role": "user", "content": "The cat"}


@pytest.fixture(scope="module")
def toy():
    return tokenwalk.load("toy")


@pytest.fixture
def odds(shell, tmp_path, monkeypatch):
    """The command, on the toy model and on cases in a file."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, CASES)))
    return lambda *flags, cases="cases.jsonl": shell("odds", "--model", "toy", "--cases", cases, *flags)


@pytest.fixture
def chat(shell):
    shell.models["gpt2"] = chat_model()
    return tokenwalk.load()


def texts(trial):
    return [case.by_stream() for case in trial.cases]


def test_each_case_has_its_own_checks_and_settings_and_the_whole_is_over_all_walks(toy):
    whole = toy.odds(cases=CASES, seed=1).results[0]
    assert [(case.id, case.n, case.sampler.get("temperature")) for case in whole.cases] == [
        ("bread", 32, None),
        ("any", 32, None),
        ("cheese", 32, 0.5),
    ]
    assert (whole.n, whole.matched) == (96, sum(case.matched for case in whole.cases)) and whole.cases[1].share == 1
    assert whole.cases[2].matched == sum("cheese" in text or "pizza" in text for text, _ in whole.cases[2].by_stream())
    assert toy.odds(cases=CASES, seed=1, not_match=".").results[0].matched == 0


def test_a_case_s_walks_depend_on_its_id_and_not_on_its_neighbours(toy):
    walks = texts(toy.odds(cases=CASES, seed=1).results[0])
    assert texts(toy.odds(cases=CASES[::-1], seed=1).results[0]) == walks[::-1]
    assert [text for text, _ in walks[0]] != [text for text, _ in walks[1]]


def test_the_table_puts_the_worst_first_with_its_commonest_failure(odds):
    head, first, *rest = odds("--seed", 1).out.splitlines()
    assert head.split() == ["case", "pass", "fail", "undecided", "rate", "(95%)", "why", "it", "fails"]
    assert (
        first.split()[0] in ("bread", "cheese")
        and "does not match" in first
        and rest[1].split() == ["any", "32", "0", "0", "exactly", "100%"]
    )


@pytest.mark.parametrize(
    ("name", "content", "arguments"),
    [
        ("evals.jsonl", '{"input": "Aurore likes eating", "ideal": "bread"}\n', []),
        ("inspect.json", '[{"id": 1, "input": "Aurore likes eating", "target": ["bread"]}]', []),
        ("meta.jsonl", '{"metadata": {"verb": "eating"}, "target": "bread"}', ["Aurore likes {{verb}}"]),
        ("batch.jsonl", '{"custom_id": "1", "body": {"prompt": "Aurore likes eating"}}', ["--match", "bread"]),
        ("foo.csv", "who,verb,__expected\nAurore,eating,contains: bread\n", ["{{who}} likes {{ verb }}"]),
        ("vars.csv", "target,options,__expected\nAurore,eating,contains: bread\n", ["{{target}} likes {{options}}"]),
        ("meta.csv", 'metadata,target\n"{""verb"": ""eating""}",bread\n', ["Aurore likes {{verb}}"]),
        ("sheet.csv", "My cases;\n\nPrompt;Expected;Top P\nAurore likes eating;Bread;1\n;;\n", []),
        ("sheet.tsv", "prompt\tmatch\tmatch_json\nAurore likes eating\tbread\tFALSE\n", []),
    ],
)
def test_the_files_that_people_have(toy, odds, tmp_path, name, content, arguments):
    (tmp_path / name).write_text(content)
    status, out, err = odds("--json", "--seed", 1, *arguments, cases=name)
    clean = toy.odds(cases=[{"prompt": EATING, "match": "bread"}], seed=1).results[0]
    assert status == 0, err
    assert [(case["id"], case["matched"]) for case in json.loads(out)["results"][0]["cases"]] == [("1", clean.matched)]


@pytest.mark.parametrize(
    ("cells", "passing", "failing"),
    [
        ({"ideal": "C++ (new)"}, "Use c++  (New).", "Use C (new)"),
        ({"ideal": "cafe\u0301"}, "A caf\xe9.", "A cafe."),
        ({"target": 15}, "It is 15.", "It is 150."),
        ({"expected": '["no", "北京"]'}, "是北京市", "nothing"),
        ({"__expected": "a.c"}, " a.c\n", "abc"),
        ({"__expected": "Note: hi"}, "Note: hi", "hi"),
        ({"__expected1": "Starts-With: Yes", "__expected2": "not-icontains: BUT"}, "Yes.", "Yes, but"),
        ({"__expected": "regex: ^a+$"}, "aa", "ab"),
        ({"__expected": "not-is-json"}, "a", "1"),
        ({"__expected": "https://a.example"}, "https://a.example", "a.example"),
        ({"__expected": "contains: {{city}}!", "city": "St. Ives"}, "In St. Ives!", "{{city}}!"),
        ({"__expected": "regex: ^{{sum}}$", "sum": "1+1"}, "1+1", "11"),
        ({"__expected": "contains: a", "__expected_2": "contains: b"}, "a b", "a"),
        ({"match": "a", "match_2": "b"}, "a b", "a"),
        ({"match": '["ab", "cd"]'}, "cd ab", "ab"),
        ({"not_match": "['ab', 'cd']"}, "a", "cd"),
        ({"match": "[12]"}, "2", "3"),
        ({"match": "^{{sum}}$", "sum": "1+1"}, "1+1", "11"),
        ({"match_schema": '{"const": "{{name}}"}', "name": 'a"b'}, r'"a\"b"', '"a"'),
        ({"expected_output": "shark"}, "A shark.", "bread"),
        ({"expected": "{'paid': True}"}, '{"paid": true}', '{"paid": false}'),
        ({"expected": {"to": "{{city}}"}, "city": "Rome"}, '{"to": "Rome"}', '{"to": "{{city}}"}'),
        ({"expected": "x^{{2}}"}, "It is x^{{2}}.", "x"),
        ({"expected": "[1, 2]"}, "Sorted: [1, 2]", "2"),
        ({"__expected": 'contains-any: bread, "a, b"'}, "a, b", "a"),
        ({"__expected": "icontains-all: bread,jam"}, "Jam, bread", "bread"),
        ({"__expected": "not-contains-all: bread,jam"}, "bread", "jam\nbread"),
        ({"assert": [{"type": "icontains", "value": "{{kind}}", "metric": "m"}], "kind": "tree"}, "Tree", "oak"),
        ({"assert": [{"type": "not-contains-any", "value": ["a.", 7]}]}, "ab", "17"),
        ({"assert": [{"type": "contains-any", "value": "{{all}}"}], "all": ["x,y", "z"]}, "z", "x"),
        ({"assert": [{"type": "equals", "value": {"a": 1}}]}, '{ "a":1 }', '{"a": 1, "b": 2}'),
        ({"assert": [{"type": "is-json", "value": {"required": ["a"]}}]}, '{"a": 1}', "{}"),
    ],
)
def test_other_tools_expectations(tmp_path, cells, passing, failing):
    judge = Judge(tuple(checks_of(Placeholders(cells), tmp_path, print)))
    assert judge(passing) and not judge(failing)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("{", "line 4 is not JSON"),
        ('{"id": "any", "prompt": "a"}', "line 4 has the id 'any', as cases.jsonl, line 2"),
        ('{"match": "a"}', "line 4: it has no prompt"),
        ('{"prompt": "Aurore"}', "line 4 has no check"),
        ('{"prompt": "Aurore", "match": "("}', "line 4: the pattern cannot be used"),
        ('{"prompt": "Aurore", "match": "a", "top_p": 7}', "line 4: the request's top_p must be"),
        ('{"prompt": "Aurore", "match": "a", "mirostat": 2}', "line 4: mirostat is 2"),
        ('{"prompt": "Aurore", "__expected": "python: 1/0"}', "line 4: __expected is 'python: 1/0'"),
        ('{"prompt": "Aurore", "__expected": "contains-json"}', "line 4: __expected is 'contains-json'"),
        ('{"prompt": "Aurore", "__expected": "latency(500)"}', "line 4: __expected is 'latency(500)'"),
        ('{"prompt": "Aurore", "__expected": "latency"}', "line 4: __expected is 'latency'"),
        ('{"prompt": "Aurore", "__expected": "bleu"}', "line 4: __expected is 'bleu'"),
        ('{"prompt": "Aurore", "expected": "[{{\\"a\\": 1}}]"}', "line 4: the expected value cannot be used"),
        ('{"prompt": "Aurore", "assert": [{"type": "python"}]}', "line 4: assert has the type 'python'"),
        (
            '{"prompt": "Aurore", "assert": [{"type": "is-json", "transform": "x"}]}',
            "line 4: assert's is-json has 'tra",
        ),
        ('{"prompt": "Aurore", "assert": [{"type": "contains"}]}', "line 4: assert's contains has no value"),
        ('{"prompt": "Aurore", "__expected": "moderation"}', "line 4: __expected is 'moderation'"),
        ('{"prompt": "Aurore", "__expected": "contains:"}', "line 4: __expected is 'contains:', which has no text"),
        ('{"prompt": "Aurore", "match": "a", "__providerOutput": "a"}', "line 4: __provideroutput cannot"),
        ('{"input": "Aurore", "choices": ["x", "y"], "target": "A"}', "line 4: its target is the letter of a choice"),
        ('{"input": "[{\\"role\\": \\"user", "match": "a"}', "line 4: its input starts as a list of turns"),
        ('{"prompt": "Zebra", "match": "a"}', "line 4: "),
    ],
)
def test_a_bad_row_is_named_before_any_walk(odds, tmp_path, monkeypatch, row, message):
    monkeypatch.setattr("tokenwalk.engine.counting.draw.draw_planned", None)
    with (tmp_path / "cases.jsonl").open("a") as file:
        file.write("\n" + row)
    status, out, err = odds()
    assert (status, out) == (2, "") and f"cases.jsonl, {message}" in err


def test_too_many_cases_are_refused(toy, monkeypatch):
    monkeypatch.setattr("tokenwalk.engine.cases.suite.MOST_CASES", 2)
    with pytest.raises(tokenwalk.InputError, match="from 1 to 2 cases"):
        toy.odds(cases=CASES)


def test_a_case_s_text_is_never_a_template(chat):
    cases = [{"a": "{{b}} \\1 {% x %}", "b": "dog"}]
    asked = chat.odds("Say {{a}}", system="Be a {{b}}", cases=cases, n=1, max_tokens=1).results[0].cases[0].asked
    assert (asked["text"], asked["system"]) == ("Say {{b}} \\1 {% x %}", "Be a dog")
    with pytest.raises(tokenwalk.InputError, match=r"item 1: no column fills \{\{c\}\}"):
        chat.odds("Say {{c}}", cases=cases)


def test_a_variable_that_promptfoo_would_read_from_a_file_is_refused(toy):
    with pytest.raises(tokenwalk.InputError, match="item 1: food names a file"):
        toy.odds("{{food}}", cases=[{"food": "file://a.txt", "__expected": "a"}])


def test_the_order_of_columns_and_the_form_of_an_accent_change_no_case(toy):
    first = {"id": "caf\xe9", "prompt": EATING, "match": "a", "not_match": "b"}
    second = dict(reversed(first.items())) | {"id": "cafe\u0301"}
    assert toy.odds(cases=[first], seed=1).to_dict() == toy.odds(cases=[second], seed=1).to_dict()


def test_a_varied_prompt_takes_the_place_of_a_file_s(toy, tmp_path):
    (tmp_path / "a.txt").write_text("{{food}}")
    run = toy.odds(file=tmp_path / "a.txt", cases=[{"food": "bread"}], n=1, vary={"prompt": ["{{food}} with"]})
    assert run.results[0].cases[0].asked["text"] == "bread with"


@pytest.mark.parametrize(
    "row",
    [
        {"choices": "bread | cheese", "answer": "1"},
        {"choices": "['bread', 'cheese']", "target": ["B"]},
        {"choices": {"text": ["bread", "cheese"], "label": ["1", "2"]}, "answerKey": "2"},
    ],
)
def test_the_forms_of_choices_and_answers(toy, row):
    clean = toy.rank(cases=[{"prompt": EATING, "choices": ["bread", "cheese"], "answer": 1}])
    assert toy.rank(cases=[{"prompt": EATING} | row]).cases == clean.cases


def test_a_wording_that_changes_nothing_changes_no_walk(toy):
    run = toy.odds(match="bread", seed=1, vary={"prompt": [EATING, f"Aurore {EATING}", f"bread {EATING}"]})
    assert [each.comparison.verdict for each in run.results[1:]] == ["same", "same"]
    assert run.results[0].by_stream() == run.results[2].by_stream() and run.results[2].varied == {
        "prompt": f"bread {EATING}"
    }


def test_a_system_turn_varies_in_place_of_each_case_s_own(chat, shell, tmp_path):
    (tmp_path / "long.txt").write_text("Be brief, and kind\n")
    cases = [{"messages": [{"role": "system", "content": "Old"}, USER]}, {"input": "The dog"}]
    run = chat.odds(cases=cases, n=1, max_tokens=1, vary=["system=A, b", f"system=@{tmp_path}/long.txt"])
    assert [[case.asked["system"] for case in each.cases] for each in run.results] == [
        ["A, b"] * 2,
        ["Be brief, and kind"] * 2,
    ]
    assert run.results[0].cases[0].asked["messages"]["messages"] == (USER,)


def test_models_load_one_at_a_time(shell, monkeypatch):
    import weakref

    alive = weakref.WeakSet()

    def load(choice, progress):
        assert not alive
        alive.add(model := TableModel(name=choice.name))
        return model

    monkeypatch.setattr("tokenwalk.engine.runner.handle.load_model", load)
    monkeypatch.setattr("tokenwalk.engine.runner.handle.load_vocabulary", lambda *_: TableModel().vocabulary)
    flags = ("--vary", "top-k=1,2", "--vary", "model=a/a,b/b", "--match", "a", "--n", 2, "--max-tokens", 2)
    assert [each["model"] for each in shell.json("odds", "Once", *flags)["results"]] == ["a/a", "b/b"] * 2


def test_a_variant_gets_its_change_its_verdict_and_the_cases_that_moved(toy, odds):
    flags = ("--seed", 1, "--vary", "ban-text=soup", "--vary", "ban-text=bread")
    before, after = json.loads(odds("--json", *flags).out)["results"]
    bread = after["cases"][0]["comparison"]
    assert (bread["gained"], bread["lost"], bread["verdict"]) == (0, before["cases"][0]["matched"], "worse")
    assert bread["change"] == approx(-before["cases"][0]["chance"]["estimate"])
    assert bread["low"] < bread["change"] < bread["high"] < 0
    assert after["cases"][1]["comparison"]["verdict"] == "same" and "comparison" not in before
    assert "  worse: bread" in odds(*flags).out


def test_undecided_says_how_many_walks_would_settle_it(toy, monkeypatch):
    monkeypatch.setattr("tokenwalk.engine.counting.counter.can_weigh", lambda predictor: False)
    comparison = (
        toy.odds(EATING, match="bread", n=20, seed=1, vary={"logit_bias": [{}, {4: 0.5}]}).results[1].comparison
    )
    assert comparison.verdict == "undecided" and comparison.gained and 20 < comparison.n_needed < 1000


def test_undecided_walks_never_make_a_verdict():
    passes, fails, cut = ("a", True), ("b", False), ("c", None)
    assert Pairs.of([passes] * 20, [fails] * 20).verdict(0.025) == "worse"
    assert Pairs.of([passes] * 20, [cut] * 20).verdict(0.025) == "undecided"
    assert Pairs.of([passes] * 20 + [fails] * 20, [fails] * 20 + [cut] * 20).verdict(0.025) == "undecided"
    assert Pairs.of([cut] * 20, [cut] * 20).verdict(0.025) == "same"


def test_the_gate_passes_the_same_and_fails_a_regression_by_name(odds, tmp_path):
    status, out, _ = odds("--n", 40, "--seed", 1, "-o", "run.json", "--json")
    assert status == 0 and (tmp_path / "run.json").read_text() == out
    assert read_run(tmp_path / "run.json", print).to_dict() == json.loads(out)
    status, out, _ = odds("--baseline", "run.json")
    assert status == 0 and "against run.json: same" in out and "of 120 pass" in out
    status, out, err = odds("--baseline", "run.json", "--ban-text", "bread", "-o", "junit.xml", "-o", "rows.csv")
    assert status == 3 and "worse than the baseline in bread" in err
    assert 'bread passed with " bread' in out and "and now fails with" in out
    failed = ElementTree.parse(tmp_path / "junit.xml").findall(".//failure/..")
    assert [test.get("name") for test in failed] == ["bread", "all cases"]
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["id"], row["verdict"]) for row in rows[:2]] == [("bread", "worse"), ("any", "same")]


def test_settings_that_differ_from_the_baseline_are_named(odds):
    odds("--seed", 1, "-o", "run.json", "--top-k", "3", "--stop", "jam")
    assert "settings that differ" not in odds("--baseline", "run.json", "--top-k", "3", "--stop", "jam").out
    out = odds("--baseline", "run.json", "--temperature", "0.5", "--max-tokens", "5").out
    assert 'max-tokens 5 (was 16), stop unset (was ["jam"]), top-k unset (was 3), temperature 0.5 (was unset)' in out


def test_varied_reordered_and_long_settings_are_not_misreported_against_a_baseline(odds):
    def regex(last):
        return "--regex", f" (bread|cheese|pizza|rabbit stew|snail)( with {last})?"

    odds("--seed", 1, "-o", "run.json", "--stop", "jam", "--stop", "ham", *regex("jam"))
    same = ("--baseline", "run.json", "--stop", "ham", "--stop", "jam")
    assert "settings that" not in odds(*same, *regex("jam"), "--vary", "top-k=1,2", "--vary", "max-tokens=3,4").out
    assert "settings that differ from the baseline's: regex\n" in odds(*same, *regex("butter")).out


def test_cases_on_one_side_only_are_named_and_a_wrong_baseline_refused(odds, tmp_path):
    odds("--seed", 1, "-o", "run.json")
    (tmp_path / "b.json").write_text(json.dumps([CASES[0], CASES[1] | {"id": "new"}]))
    status, out, _ = odds("--baseline", "run.json", cases="b.json")
    assert status == 4 and "only in the baseline: any, cheese" in out and "not compared: new" in out
    (tmp_path / "c.json").write_text(json.dumps([CASES[1] | {"id": "new"}]))
    assert "has none of these cases" in odds("--baseline", "run.json", cases="c.json").err
    assert (
        "b.json is not a run" in odds("--baseline", "b.json").err
        and "exists" in odds("--seed", 1, "-o", "run.json").err
    )


def test_a_least_share_that_must_pass(odds, toy):
    assert (odds("--seed", 1, "--min-pass", 0.3).status, odds("--seed", 1, "--min-pass", 0.95).status) == (0, 3)
    assert "which is under 95%" in toy.odds(cases=CASES, min_pass=0.95).failures[0]


def test_an_interrupt_prints_the_finished_cases_and_writes_no_run(odds, tmp_path, monkeypatch):
    def interrupt(what, done, total):
        if total and done > total / 2:
            raise KeyboardInterrupt

    monkeypatch.setattr("tokenwalk.tui.commands.jobs.progress", interrupt)
    status, out, _ = odds("--n", 500, "-o", "run.json", "--json")
    run = json.loads(out)
    assert (status, run["partial"], [case["n"] for case in run["results"][0]["cases"]]) == (130, True, [500])
    assert not (tmp_path / "run.json").exists() and "PARTIAL: stopped after 1 case" in odds("--n", 500).out


def test_blame_without_a_reply_takes_the_commonest_that_fails(toy):
    failure = toy.odds(EATING, match="butter", seed=1).results[0].commonest_failure
    result = toy.blame(EATING, match="butter", seed=1)
    assert "".join(each.text for each in result.tokens) == failure and not result.matches
    with pytest.raises(tokenwalk.InputError, match="none of 100 walks fails"):
        toy.blame(EATING, match=".")


def test_multiple_choice_as_the_harness_scores_it(gpt2, shell):
    shell.models["gpt2"], choices = gpt2, ["time", "very long and rather boring time", "(frog)"]
    model = tokenwalk.load()
    cases = [{"question": "Once upon a", "choices": choices, "answer": answer} for answer in (0, "B", "time", "a")]
    ranking = model.rank("{{question}}", cases=cases)
    logprobs = [model.score(" " + choice, after="Once upon a").logprob for choice in choices]
    normed = [logprob / len(choice) for logprob, choice in zip(logprobs, choices, strict=True)]
    assert [each.logprob for each in ranking.cases[0].results] == approx(sorted(logprobs, reverse=True), abs=1e-3)
    assert (ranking.accuracy, ranking.cases[1].best, ranking.cases[1].best_norm) == (0.75, 0, normed.index(max(normed)))
    with pytest.raises(tokenwalk.InputError, match="item 1: the answer '1' is one choice's text and another's index"):
        model.rank(cases=[{"prompt": "One", "choices": "1|2", "answer": "1"}])


def test_a_chat_s_choices_follow_the_template_without_a_space(chat):
    ranking = chat.rank(cases=[{"input": "The cat", "choices": ["a", "b"], "target": "B"}], chat=True)
    alone = chat.rank("The cat", ["a", "b"], chat=True).results
    assert ranking.cases[0].results == alone and {each.text for each in alone} == {"a", "b"}


def test_a_variant_whose_wording_was_edited_is_compared_with_its_earlier_self(toy, tmp_path):
    def run(start, **options):
        vary = {"prompt": [start + "{{q}}"], "top_k": [1, 0]}
        return toy.odds(cases=[{"q": EATING}], match="butter", vary=vary, **options)

    run("", output=tmp_path / "run.json")
    again = run("bread ", baseline=tmp_path / "run.json")
    assert [each.comparison.verdict for each in again.results] == ["same", "same"] and len(again.notes) == 2


def test_rows_without_ids_that_have_moved_are_refused(toy, tmp_path):
    cases = [{"prompt": EATING}, {"prompt": "Aurore likes"}]
    toy.odds(cases=cases, match="bread", n=2, output=tmp_path / "run.json")
    with pytest.raises(tokenwalk.InputError, match="item 1 was case 2 in the baseline"):
        toy.odds(cases=cases[::-1], match="bread", baseline=tmp_path / "run.json")


def test_walks_that_have_become_undecided_are_said_to_hide_a_change(odds):
    odds("--seed", 1, "-o", "run.json", "--n", 4)
    assert "12 more walks are undecided than before" in odds("--baseline", "run.json", "--regex", " zzz").out


def test_a_number_that_is_expected_and_a_second_column_of_them(toy, tmp_path):
    (tmp_path / "two.csv").write_text(f"prompt,expected,expected\n{EATING},bread,zebra\n")
    assert toy.odds(cases=tmp_path / "two.csv", n=9).results[0].matched == 0
    judge = Judge(toy.odds(cases=[{"prompt": EATING, "expected": 5.0}], n=1).results[0].cases[0]._case.checks)
    assert [judge(text) for text in ("5", "It is 5.", "$5.00", "是5。", "It is -5", "15")] == [True] * 4 + [False] * 2


def test_variants_that_differ_only_in_blanks_have_labels_of_their_own(toy):
    run = toy.odds(n=1, vary={"prompt": [EATING, EATING.replace(" ", "  ")]})
    assert len({each.label for each in run.results}) == 2
