"""From the tables that people have to cases: their forms, their placeholders, and what is never dropped in silence."""

import json
import warnings

import pytest

import tokenwalk
from tests.support.table_model import chat_model
from tokenwalk.engine.cases.case import SetBy
from tokenwalk.engine.cases.columns import likely_name
from tokenwalk.engine.cases.rows import case_of_row
from tokenwalk.engine.inputs.conversations import reads_as_finished
from tokenwalk.engine.jobs.odds.job import OddsJob
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.outgoing import outgoing_request

EATING = "Aurore likes eating"
USER = {"role": "user", "content": "The cat"}
SYSTEM = {"role": "system", "content": "Be brief"}


@pytest.fixture
def read(tmp_path):
    """The cases that `odds` makes of some rows, or of a file's name and content. Any warning fails the test."""

    def read(table, text=None, warn=pytest.fail, **options):
        if isinstance(table, tuple):
            (tmp_path / table[0]).write_text(table[1], "utf-8")
            table = tmp_path / table[0]
        job = OddsJob.of(text, cases=table, **options)
        return job.cases_of(job.suite(warn), text, 1, warn)

    return read


def sent(case):
    return outgoing_request(case.prompt.conversation())


ROWS = [
    {"id": "a", "prompt": EATING, "match": "bread", "temperature": 0.7},
    {"id": "b", "prompt": "No", "match": "007"},
]
YAML_ROWS = f"- id: a\n  prompt: {EATING}\n  match: bread\n  temperature: 0.7\n- {{id: b, prompt: No, match: 007}}\n"


@pytest.mark.parametrize(
    "file",
    [
        ("a.json", json.dumps({"examples": ROWS})),
        ("a.json", json.dumps({"tests": ROWS}, indent=2)),
        ("a.jsonl", json.dumps({"cases": ROWS})),
        ("a.yaml", YAML_ROWS),
        ("a.txt", YAML_ROWS),
        ("a.yml", "# mine\n---\ncases:\n" + YAML_ROWS),
        ("a.yaml", f"id: a\nprompt: |\n  {EATING}\nmatch: bread\ntemperature: 0,7\n---\nid: b\nprompt: No\nmatch: 007"),
        ("a.yaml", YAML_ROWS.replace("- id", "- &first\n  id").replace("{id", "{<<: *first, temperature: ~, id")),
        ("a.csv", f"id;prompt;match;temperature\na;{EATING};bread;0,7\nb;No;007;\n"),
    ],
)
def test_each_form_of_a_table_gives_the_same_cases(read, file):
    assert [(case.form(), case.sampler) for case in read(file)] == [(case.form(), case.sampler) for case in read(ROWS)]


def test_yaml_s_values_stay_as_they_were_typed(read):
    table = "- {a: no, b: 007, c: 1.10, d: 2025-04-02, e: 1:30, f: 0x1F, g: 1e3, h: on, i: 1_000}"
    (case,) = read(("a.yaml", table), " ".join(f"{{{{{name}}}}}" for name in "abcdefghi"))
    assert case.prompt.text == "no 007 1.10 2025-04-02 1:30 0x1F 1e3 on 1_000"


BOMB = "- a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yaml", BOMB, "with its aliases written out"),
        ("a.yaml", "- &a {prompt: *a}", "names no anchor"),
        ("a.yaml", "[" * 200, "nested more than 100 deep"),
        ("a.yaml", "- prompt: !!python/name:os.getcwd ''", "the tag 'python/name:os.getcwd' is not read"),
        ("a.yaml", "- prompt: a\n  match: a\n  match: b", "line 3: 'match' is given twice"),
        ("a.yaml", "- prompt: {{q}}", "line 1: a text that starts with {{ needs quotation marks"),
        ("a.yaml", "- prompt: Q: why?", "not YAML.* at line 1.*quotation marks"),
        ("a.yaml", "- é: 😀 # fine\n  prompt: Where is order #12?", 'line 2: " #" starts a comment'),
        ("a.yaml", "- {prompt: Hello, world}", "'world' has no value"),
        ("a.yaml", "tests:\n\t- prompt: a", "line 2; indent with spaces"),
        ("a.csv", "id,prompt\n1,a\nTotal,", "line 3: it has no prompt, since its prompt is empty"),
        ("a.yaml", "tests: file://more.csv", "no other file is read"),
        ("a.yaml", "prompts: [a, b]\ntests: [{vars: {x: y}}]", "it has 2 prompts"),
        ("a.yaml", "prompts: [file://p.txt]\ntests: [{vars: {x: y}}]", "no other file is read"),
        ("a.yaml", "prompts: ['{{x}}']\ntests: [{vars: {x: [y, z]}}]", "x is a list"),
        ("a.yaml", "prompts: ['{{x}}']\ntests: [{vars: {x: 'file://y'}}]", "x names a file"),
        ("a.yaml", "defaultTest: {options: {prefix: a}}\ntests: [{prompt: a}]", "options cannot be honoured"),
        ("a.yaml", "scenarios: [a]\ntests: [{prompt: a}]", "scenarios cannot be honoured"),
        ("a.json", '{\n "rows": [{"prompt": "a"}]\n}', "without rows under tests, cases, examples"),
        ("a.jsonl", '{"prompt": "a", "match": "a", "match": "b"}', "line 1 has the key 'match' twice"),
        ("a.csv", "prompt,Match,match\na,b,c", 'columns "Match", "match" have one name'),
        ("a.csv", "prompt,temperature,temperature\na,0,1", 'looks like a misspelt "temperature"'),
        ("a.csv", "prompt,temperature\na,NaN", "temperature must be a number, not 'NaN'"),
        ("a.jsonl", '{"prompt": "a", "temperature": NaN}', "temperature must be a number, not nan"),
        ("a.csv", 'prompt,max_tokens\na,"1,000"', "write it without a separator"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_honoured_is_refused_by_name(read, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read((name, content))


def test_a_suite_s_own_prompt_and_defaults_serve_its_rows(read):
    suite = "prompts: ['{{who}} likes {{what}}']\ntemperature: 0.5\ndefaultTest: {vars: {who: Aurore}}\n"
    suite += "providers: [x]\ntests:\n- vars: {what: eating}\n- {vars: {who: Al, what: it}, temperature: 0}"
    told = []
    cases = read(("a.yaml", suite), warn=told.append)
    assert [(case.prompt.text, case.sampler.value("temperature")) for case in cases] == [
        (EATING, 0.5),
        ("Al likes it", 0),
    ]
    assert len(told) == 1 and '"providers", which this run does not use' in told[0]


def test_one_row_with_a_column_of_examples_is_still_a_row(read):
    row = {"q": "a", "examples": [{"q": "b"}]}
    assert [case.prompt.text for case in read(("a.jsonl", json.dumps(row)), "{{examples.0.q}} {{q}}")] == ["b a"]


def test_a_placeholder_reaches_into_objects_and_lists(read):
    row = {"A": {"Home Town": "Ys", "list": [1, {"x": "deep"}]}, "text": '{"k": "v"}', "vars": {"w": "word"}}
    (case,) = read([row], "{{a.home town}} {{ a.list[1].x }} {{text.k}} {{w}} {{vars.w}} {{a.list}}")
    assert case.prompt.text == 'Ys deep v word word [1, {"x": "deep"}]'
    with pytest.raises(InputError, match=r'no column fills \{\{a.town\}\}; there are .*"a.Home Town"'):
        read([row], "{{a.town}}")


def test_a_placeholder_is_filled_in_checks_stops_constraints_and_tools(read):
    tool = {"type": "function", "function": {"name": "f", "description": "About {{x}}"}}
    request = {"messages": [USER], "tools": [tool], "stop": "{{x}}!"}
    (case,) = read([{"x": "a.b"}], messages=request, match="^{{x}}$", ban_text="{{x}}?", regex="{{x}}|no")
    assert [check.text for check in case.checks] == [r"^a\.b$"] and case.stops == ("a.b!",)
    assert case.sampler.saved().items() >= {"ban-text": ["a.b?"], "regex": r"a\.b|no"}.items()
    assert sent(case)["tools"][0]["function"]["description"] == "About a.b"


@pytest.mark.filterwarnings("ignore:.*does not use")
def test_a_variant_s_placeholder_is_filled_too():
    rows = [{"prompt": EATING, "food": "bread", "match": "bread"}]
    run = tokenwalk.load("toy").odds(cases=rows, seed=1, vary={"ban_text": ["soup", "{{food}}"]})
    assert run.results[0].matched > 0 == run.results[1].matched


@pytest.mark.filterwarnings("ignore:.*does not use")
@pytest.mark.parametrize(
    "options",
    [
        {"schema": {"const": "{{food}}"}},
        {"vary": {"schema": [{"const": "a"}, {"const": "{{food}}"}]}},
        {"vary": ["regex={{food}}"]},
    ],
)
def test_a_placeholder_that_is_not_filled_is_refused(options):
    with pytest.raises(InputError, match=r"\{\{food\}\}.* is not filled"):
        tokenwalk.load("toy").odds(cases=[{"prompt": EATING, "food": "bread"}], n=1, seed=1, **options)


def test_the_cell_decides_the_gate():
    rows = [{"food": "bread"}, {"food": "b.ead"}]
    run = tokenwalk.load("toy").odds(EATING, cases=rows, match="{{food}}", regex=" bread", n=2, seed=1)
    assert [case.matched for case in run.results[0].cases] == [2, 0]


@pytest.mark.parametrize("option", ["match", "not_match", "stop"])
def test_an_empty_cell_makes_no_check(read, option):
    with pytest.raises(InputError, match=r"item 2: its cell for '\{\{x\}\}' is empty"):
        read([{"prompt": "a", "x": "b"}, {"prompt": "a", "x": ""}], **{option: "{{x}}"})


@pytest.mark.parametrize("jinja", ["{% if x %}a{% endif %}", "{%- raw\n%}", "{# why #}", "{{ x | upper }}"])
@pytest.mark.parametrize("place", ["text", "system", "messages"])
def test_jinja_is_refused_in_every_text(read, jinja, place):
    options = {place: [{"role": "user", "content": jinja}] if place == "messages" else jinja}
    with pytest.raises(InputError, match="Jinja"):
        read([{"x": "a"}], **{"text": "{{x}}"} | options)


@pytest.mark.parametrize(
    ("row", "text"),
    [
        ({"instructions": "Be brief", "input": [USER]}, None),
        ({"instructions": "Be brief", "input": "The cat"}, None),
        ({"url": "/v1/responses", "body": {"input": "The cat", "instructions": "Be brief"}}, None),
        ({"input": [SYSTEM, {"type": "message", "role": "user", "content": "The cat"}]}, None),
        ({"conversations": [{"from": "system", "value": "Be brief"}, {"from": "human", "value": "The cat"}]}, None),
        ({"history": [SYSTEM, USER]}, " {{history}} "),
        ({"history": str([SYSTEM, USER])}, "{{history}}"),
    ],
)
def test_other_tools_conversations(read, row, text):
    assert sent(*read([row], text)) == {"messages": [SYSTEM, USER]}


def test_a_request_for_the_responses_api_is_sent_as_one_for_chat(read):
    schema = {"name": "a", "schema": {"type": "object"}}
    body = {
        "model": "m",
        "input": [{"role": "user", "content": [{"type": "input_text", "text": "Hi"}]}],
        "tools": [{"type": "function", "name": "f"}],
        "text": {"format": {"type": "json_schema", **schema}},
        "max_output_tokens": 9,
    }
    chat = {
        "model": "m",
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
        "tools": [{"type": "function", "function": {"name": "f"}}],
        "response_format": {"type": "json_schema", "json_schema": schema},
        "max_completion_tokens": 9,
    }
    assert sent(*read([{"body": body}])) == chat == sent(OddsJob.of(messages=body).case_of(None, pytest.fail))


def test_an_alpaca_row(read):
    cases = read(
        [{"instruction": "Shorten this.", "input": "A long text"}, {"instruction": "Name a bird.", "input": ""}]
    )
    assert [case.prompt.text for case in cases] == ["Shorten this.\n\nA long text", "Name a bird."]


@pytest.mark.parametrize(
    "reply",
    [
        "Grass is green.",
        "Grass is green",
        "Green\n",
        "It is A",
        "[1] says so",
        'He said "no!"',
        "billing",
        "42",
        '{"a": 1}',
        "```\nx\n```",
        "好。",
    ],
)
def test_a_finished_reply(reply):
    assert reads_as_finished(reply)


@pytest.mark.parametrize(
    "start",
    [
        "",
        "The",
        "Sure,",
        '{"a": "b',
        "**Answer:**",
        "<think>",
        "The answer is",
        "Label: ",
        '{"a":',
        "```",
        "Do:\n1.",
        "Hm...",
    ],
)
def test_a_prefill(start):
    assert not reads_as_finished(start)


def test_a_reference_answer_is_not_continued_unless_the_row_says_so(read, shell):
    turns = [USER, {"role": "assistant", "content": " dog."}]
    with pytest.raises(InputError, match=r"item 1: its last turn, ' dog.', reads as .* finished"):
        read([{"messages": turns}])
    assert read([{"messages": turns, "continue_final_message": True}])[0].prompt.messages.open
    shell.models["gpt2"] = chat_model()
    model = tokenwalk.load()
    column = model.diff(cases=[{"messages": [USER], "reply": " dog."}], model_b=model)
    assert model.diff(cases=[{"messages": turns}], model_b=model).cases == column.cases


def test_score_and_odds_take_the_same_prompt_of_a_row(read, shell):
    row, told = {"context": "Once upon", "text": " a"}, []
    assert read([row], warn=told.append)[0].prompt.text == "Once upon" and 'the column "text"' in told[0]
    line = json.dumps(row).encode()
    assert shell.json("score", "--jsonl", "-", stdin=line) == shell.json("score", " a", "--after", "Once upon")
    line = b'{"after": "", "text": "ab"}'
    assert shell.json("score", "--jsonl", "-", stdin=line) == shell.json("score", "ab", "--after", "")


PRIVATE = {"prediction": "PRIVATE", "documents": ["PRIVATE"], "provider": "PRIVATE", "reasoning": "PRIVATE"}


@pytest.mark.parametrize(
    "row",
    [
        {"input": [USER], "model": "PRIVATE", **PRIVATE},
        {"messages": [USER], "documents": [{"text": "PRIVATE"}], "prediction": {"a": "PRIVATE"}, "options": "PRIVATE"},
        {"messages": [USER], "model": "m", "options": {"A": "PRIVATE"}, **PRIVATE},
    ],
)
def test_a_data_set_s_columns_are_neither_sent_nor_saved(read, row):
    told = []
    (case,) = read([row | {"top_p": 0.5}], warn=told.append)
    assert "PRIVATE" not in json.dumps([sent(case), case.form()]) and sent(case)["top_p"] == 0.5
    assert '"documents"' in told[0] and case.row == row | {"top_p": 0.5}


def test_a_case_knows_where_each_setting_came_from(read):
    request = {"messages": [USER | {"content": "{{q}}"}], "top_p": 0.5, "top_k": 3, "max_tokens": 4}
    (case,) = read([{"q": "a", "top_k": 3, "max_tokens": 5}], messages=request, max_tokens=6)
    sources = {name: source.by for name, source in case.sources.items()}
    assert sources == {"top_p": SetBy.REQUEST, "top_k": SetBy.COLUMN, "max_tokens": SetBy.FLAG}
    assert read([{"model": "m", "messages": [USER], "top_p": 0.5}])[0].sources["top_p"].by is SetBy.REQUEST


def test_unused_columns_are_named_once_for_a_run(shell):
    rows = [{"a": EATING, "b": EATING, "Topic": "food", "empty": "", "match": "bread"}]
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        tokenwalk.load("toy").odds(cases=rows, n=1, seed=1, vary={"prompt": ["{{a}}", "{{b}}"]})
    assert [str(each.message) for each in told] == ['the cases: this run does not use the column "Topic"']


@pytest.mark.parametrize(
    ("column", "meant"),
    [
        ("not_matches", "not_match"),
        ("_expected", "expected"),
        ("expected answer", "expected"),
        ("expectedAnswer", "expected"),
        ("label_expected", "expected"),
        ("Expeted", "expected"),
        ("temprature", "temperature"),
        ("mtach", "match"),
        ("maxTokens", "max_tokens"),
        ("max_token", "max_tokens"),
        ("sytem", "system"),
    ],
)
def test_a_misspelt_column_is_refused_unless_it_is_used(read, column, meant):
    with pytest.raises(InputError, match=f'"{column}" is not read, and looks like a misspelt "_*{meant}"'):
        read([{"prompt": "a", column: "1"}])
    assert read([{column: "1"}], f"{{{{{column}}}}}")[0].prompt.text == "1"


@pytest.mark.parametrize("name", ["batch", "patch", "march", "step", "shop", "speed", "feed", "idea", "math", "topic"])
def test_an_ordinary_word_is_no_misspelling(name):
    assert likely_name(name, ["match", "stop", "seed", "ideal", "top_p", "top_k"]) is None


def test_an_edit_of_the_shared_text_keeps_what_each_column_is_for():
    job = OddsJob.of(cases=[{"input": "a", "system": "b"}])
    (entry,), template = job.suite(print).entries, job.template("Say {{input}}. Or {{system}}.", print)
    edited = case_of_row(entry, template, print, shared=template.prompt.of("Say it."))
    assert (edited.prompt.text, edited.prompt.system) == ("Say it.", None)


def test_an_id_forges_no_line(shell):
    row = json.dumps({"id": "a\n32 of 32 pass\u2028b", "prompt": EATING, "match": "zebra"}).encode()
    out = shell("odds", "--model", "toy", "--cases", "-", "--seed", 1, stdin=row).out
    assert "a 32 of 32 pass b" in out and not any(line.startswith("32 of") for line in out.splitlines())


def test_too_many_walks_are_refused_before_any_case_is_made(monkeypatch):
    monkeypatch.setattr("tokenwalk.engine.options.variants.cases_of", None)
    with pytest.raises(InputError, match="that is 8,192,000 walks"):
        tokenwalk.load("toy").odds(cases=[EATING] * 1000, vary={"top_k": range(256)})


def test_an_interrupted_diff_prints_the_cases_that_are_finished(shell, monkeypatch):
    def interrupt(what, done, total):
        if "A reads" in what and done >= 3:  # the first case has been through all three of its parts
            raise KeyboardInterrupt

    monkeypatch.setattr("tokenwalk.engine.jobs.diff.readings.ROUND_BYTES", 1)  # a round for each token
    monkeypatch.setattr("tokenwalk.tui.commands.jobs.progress", interrupt)
    rows = "\n".join(json.dumps({"id": id, "prompt": EATING, "reply": " bread."}) for id in "ab").encode()
    status, out, _ = shell("diff", "--model", "toy", "--model-b", "toy", "--cases", "-", "--json", stdin=rows)
    assert (status, [case["id"] for case in json.loads(out)["cases"]]) == (130, ["a"])


def checks_in(cases, *text, **options):
    trial = tokenwalk.load("toy").odds(*text, cases=cases, n=1, **options).results[0].cases[0]
    return [(check.kind, check.text) for check in trial._case.checks]


def test_a_check_beside_the_rows_holds_besides_a_row_s_own(tmp_path):
    (tmp_path / "t.yaml").write_text("match: jam\ncases: [{prompt: Aurore, match: bread}]")
    assert checks_in(tmp_path / "t.yaml") == [("match", "bread"), ("match", "jam")]


def test_a_list_that_fills_a_whole_pattern_gives_a_check_for_each_item():
    rows = [{"prompt": "Aurore", "banned": ["jam", "a.b"]}]
    assert checks_in(rows, not_match="{{banned}}") == [("not-match", "jam"), ("not-match", r"a\.b")]


def test_a_target_that_fills_the_prompt_is_a_check_only_if_there_is_no_other():
    rows = [{"target": "bread"}]
    assert checks_in(rows, "{{target}}", match="jam") == [("match", "jam")]
    assert checks_in(rows, "{{target}}") == [("expected", "bread")]


def test_a_row_that_has_nothing_for_a_placeholder_is_named():
    with pytest.warns(tokenwalk.TokenwalkWarning, match=r"item 2 has nothing to fill \{\{food\}\} with"):
        checks_in([{"food": "bread"}, {"id": "none"}], "Aurore {{food}}")


def test_a_space_after_each_comma_leaves_quoted_cells_whole(tmp_path):
    (tmp_path / "t.csv").write_text('prompt, expected\n"Aurore", "bread, jam"\n')
    assert checks_in(tmp_path / "t.csv") == [("expected", "bread, jam")]
