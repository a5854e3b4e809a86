import itertools
import json
import math
import re
from dataclasses import replace

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import tokenwalk
from tests.engine.traces import logits_of, trace_of
from tests.support.table_model import TableModel, chat_model, vocabulary_of
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.search import Constraint, beam_search, exact_search
from tokenwalk.engine.inference.walks import Walk, draw_walks
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.chat import Chat, chat_template

PIECES = vocabulary_of([b"a", b"b", b"ab", b"ba", b"c", b"<end>"])
CHANCES, END = logits_of(0.1, 0.2, 0.3, 0.25, 0.1, 0.05), 5
PATTERNS = st.recursive(
    st.sampled_from(["a", "b", "c", "ab", "[ab]", "[^a]", "z"]),
    lambda part: (
        st.builds("({}{})".format, part, part)
        | st.builds("({}|{})".format, part, part)
        | st.builds("({}){}".format, part, st.sampled_from(["*", "+", "?", "{2}"]))
    ),
    max_leaves=5,
)


class Even(TableModel):
    def logits(self, ids):
        return super().logits(ids) / 8


def under(pattern, *tokens, **form):
    return trace_of(CHANCES, {"regex": pattern} | form, text=(4, *tokens), prompt_length=1, vocabulary=PIECES)


def walked(model, form, count, length, **options):
    walks = [Walk(stream) for stream in range(count)]
    list(draw_walks(Predictor(model), Text((4,), 1), Sampler().updated(form), walks, length, **options))
    return walks


def test_every_way_to_split_the_text_is_allowed_and_counted():
    trace = under("abc")
    assert [trace.removed_by(token) for token in range(6)] == [None, "regex", None, "regex", "regex", "regex"]
    assert math.exp(trace.allowed) == approx(0.4)


def test_what_is_allowed_does_not_depend_on_the_other_stages():
    assert math.exp(under("abc", **{"top-k": 1, "order": ["top-k", "regex"]}).allowed) == approx(0.4)


def test_going_back_and_branching_restore_the_state():
    paths = [(), (0,), (0, 1), (0,), (0, 4), (0, 4, END), (2,), (0, 0), (0, 1), ()]
    left = [under("a(b|cc)", *path).final.tokens.tolist() for path in paths]
    assert left == [[0, 2], [1, 4], [END], [1, 4], [4], [], [END], [], [END], [0, 2]]


@pytest.mark.parametrize(
    ("pattern", "tokens", "message"),
    [
        ("abc", (0, 3, 4), "the text breaks the regex at 'ba', token 2 after the prompt"),
        ("az", (0,), "regex allows none of the tokens that could come here"),
        ("a", (0, END), "the text under the regex has ended"),
    ],
)
def test_a_place_where_nothing_is_allowed_says_why(pattern, tokens, message):
    trace = under(pattern, *tokens, temperature=0.5)
    assert (trace.blocked, trace.kept, trace.allowed) == (message, 0, -math.inf)
    with pytest.raises(InputError, match=message):
        trace.draw(0)


def test_a_constraint_leaves_the_prompt_alone():
    trace = trace_of(CHANCES, {"regex": "a"}, text=(4,), prompt_length=3, vocabulary=PIECES)
    assert (trace.kept, trace.allowed) == (6, None)


def test_a_walk_knows_what_it_cost_and_whether_it_fits():
    model = TableModel(PIECES)
    model.logits = lambda ids: CHANCES.astype("f4")
    (whole,), (cut,) = (walked(model, {"regex": "cc"}, 1, length) for length in (3, 2))
    assert (whole.finish, whole.fits, math.exp(whole.allowed)) == ("stop", True, approx(0.1 * 0.1 * 0.05))
    assert (cut.finish, cut.fits) == ("length", False)
    (stopped,), (blocked,) = walked(model, {"regex": "cc"}, 1, 3, stops=["c"]), walked(model, {"regex": "cz"}, 1, 3)
    assert (stopped.finish, stopped.fits) == ("stop", False)
    assert (blocked.tokens, blocked.finish, blocked.fits) == ([4], "blocked", False)
    assert walked(model, {}, 1, 3)[0].fits is None


@settings(max_examples=40)
@given(PATTERNS, st.sampled_from([{}, {"top-k": 2}, {"xtc-probability": 0.5}, {"ban-text": "aa"}]))
def test_every_finished_walk_matches(pattern, form):
    for walk in walked(Even(PIECES, ending=True), {"regex": pattern} | form, 6, 8):
        assert walk.fits == (walk.finish == "stop")
        assert not walk.fits or re.fullmatch(pattern, walk.data.decode())


def test_every_finished_walk_fits_the_schema():
    properties = {"age": {"type": "integer", "minimum": 3, "maximum": 99}, "pet": {"enum": [" cat", "é"]}}
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    walks = walked(TableModel(ending=True), {"schema": schema | {"x-guidance": {"whitespace_flexible": False}}}, 8, 40)
    assert all(walk.fits for walk in walks)
    for walk in walks:
        jsonschema.validate(json.loads(walk.data), schema)


@settings(max_examples=40)
@given(PATTERNS, st.integers(1, 4), st.integers(1, 5))
def test_constrained_search_equals_brute_force(pattern, length, n):
    predictor = Predictor(Even(PIECES, ending=True))
    texts = (body for size in range(length) for body in itertools.product(range(END), repeat=size))
    paths = [(*body, END) for body in texts if re.fullmatch(pattern, PIECES.spell(body).decode())]
    logprobs = {path: sum(predictor.after((4, *path[:at])).logprob(t) for at, t in enumerate(path)) for path in paths}
    best = sorted(paths, key=lambda path: -logprobs[path])[:n]
    constraint = Constraint(Sampler().updated({"regex": pattern}), 1)
    *_, outcome = exact_search(predictor, (4,), length, n, 1000, constraint)
    assert outcome.proved
    assert outcome.results == [(path, approx(logprobs[path])) for path in best]
    *_, beams = beam_search(predictor, (4,), length, n, 3, constraint)
    assert {found.tokens for found in beams.results} <= set(paths)


def test_search_finds_a_likelier_text_than_greedy_under_the_mask():
    model, prompt = tokenwalk.load("gpt2"), "The capital of Australia is"
    pattern = r" (Sydney|Canberra|the city of Canberra)\."
    (greedy,) = model.complete(prompt, regex=pattern, temperature=0).choices
    best, _, last = model.search(prompt, regex=pattern, n=3).results
    assert (best.text, best.logprob) == (" Sydney.", approx(-10.59, abs=0.01))
    assert (last.text, last.logprob) == (greedy.text, approx(-16.58, abs=0.01))


BYTES = [bytes([byte]) for byte in range(256)]
JSON_PIECES = vocabulary_of([*BYTES, b" {", b"\\/", b"a\\", b'/"', b"\\\\/", b"<end>"])
TEXT = {"type": "string"}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def after(form, ids, vocabulary=JSON_PIECES, prompt=(0,)):
    logits = np.zeros(len(vocabulary))
    return trace_of(logits, form, text=(*prompt, *ids), prompt_length=len(prompt), vocabulary=vocabulary)


def accepts(schema, *pieces):
    """Whether each piece is allowed in its turn, and then the end. A str stands for its single bytes."""
    parts = ([JSON_PIECES.pieces.index(each)] if isinstance(each, bytes) else each.encode() for each in pieces)
    ids = [*itertools.chain(*parts), JSON_PIECES.end]
    return all(after({"schema": schema}, ids[:at]).removed_by(token) is None for at, token in enumerate(ids))


@pytest.mark.parametrize(
    ("schema", "pieces", "fits"),
    [
        (record(), [b" {", "}"], True),
        (record() | {"x-guidance": {"whitespace_flexible": False}}, [b" {", "}"], False),
        (TEXT, [r'"caf\u00e9"'], True),
        (TEXT, [r'"a\/b"'], True),
        (TEXT, ['"a', b"\\/", 'b"'], True),
        (TEXT, ['"', b"a\\", b'/"'], True),
        (TEXT, ['"', b"\\\\/", '"'], True),
        (TEXT, [r'"a\xb"'], False),
        (TEXT | {"maxLength": 1}, ['"', b"\\/", '"'], True),
        (TEXT | {"maxLength": 1}, ['"', b"\\\\/", '"'], False),
        (TEXT | {"pattern": "^[^/]*$"}, [r'"a\/b"'], False),
        (TEXT | {"format": "uuid4"}, ['"a"'], True),
        (TEXT | {"format": "date"}, ['"a"'], False),
        (record(format=TEXT | {"format": "path"}), ['{"format":"a"}'], True),
        ({"const": 0.75}, ["0.750"], False),
        ({"const": "a   b"}, ['"a   b"'], True),
    ],
)
def test_the_spellings_that_a_schema_allows(schema, pieces, fits):
    assert accepts(schema, *pieces) == fits


@settings(max_examples=30)
@given(st.lists(st.sampled_from([b"\\", b"/", b"\\/", b"a\\", b"\\\\/", b"n"]), max_size=5))
def test_a_string_is_allowed_exactly_if_it_is_json(pieces):
    is_json = re.fullmatch(rb"([^\\]|\\[\\/n])*", b"".join(pieces)) is not None
    assert accepts(TEXT, '"', *pieces, '"') == is_json


def test_a_tagged_union_needs_its_tag_though_that_has_a_default():
    cases = {name: {"type": "object", "properties": {"kind": {"const": name, "default": name}}} for name in "ab"}
    union = {"$defs": cases, "oneOf": [{"$ref": f"#/$defs/{name}"} for name in cases]}
    tagged = union | {"discriminator": {"propertyName": "kind"}}
    assert accepts(tagged, '{"kind":"b"}') and not accepts(tagged, "{}")
    with pytest.raises(InputError, match="two cases of this oneOf; write anyOf"):
        Sampler().updated({"schema": union})


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (
            record(name=TEXT, price={"anyOf": [{"type": "number"}, TEXT | {"pattern": "^(?!x).*$"}]}),
            r"at properties.price.anyOf\[1\], look-around.*remove the pattern",
        ),
        (record(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": {"uniqueItems": True}}}, r"at \$defs.A, these keywords"),
        ({"model": "m", "messages": []}, "schema cannot be used: it holds no JSON Schema"),
        ({"name": "Ada", "age": 36}, "only the keys name, age"),
        ({"tools": [{"input_schema": TEXT}] * 2}, "2 tools"),
    ],
)
def test_a_schema_that_cannot_be_used_is_refused_by_its_place(schema, message):
    with pytest.raises(InputError, match=message):
        Sampler().updated({"schema": schema})


@pytest.mark.parametrize(
    "wrapped",
    [
        {"messages": [], "guided_json": TEXT},
        {"structured_outputs": {"json": TEXT}},
        {"input": "Hi", "text": {"format": {"type": "json_schema", "name": "a", "schema": TEXT}}},
        {"model": "m", "format": TEXT},
        {"type": "function", "function": {"name": "a", "parameters": TEXT}},
        {"messages": [], "tools": [{"name": "a", "input_schema": TEXT}]},
    ],
)
def test_the_schema_inside_a_request_or_a_tool_is_used(wrapped):
    assert Sampler().updated({"schema": wrapped}).saved()["schema"] == TEXT


def test_a_dead_end_of_blanks_is_blocked():
    schema = record(n={"type": "integer"}) | {"patternProperties": {"^n$": {"type": "integer"}}}
    assert after({"schema": schema}, b'{"n": 20').blocked is None
    assert "nothing but blanks" in after({"schema": schema}, b'{"n": 20,').blocked


CITY = {"schema": record(city={"enum": ["Oslo"]})}


@pytest.mark.parametrize(
    ("form", "prefill", "rest"),
    [
        (CITY, '{"city":', ' "Oslo"}'),
        (CITY, '<think>Say {"city":</think>\n\n{"ci', 'ty":"Oslo"}'),
        (CITY, 'See [1]:\n```json\n{"city": "O', 'slo"}'),
        (CITY, "Here it is: ", '{"city":"Oslo"}'),
        (CITY, '{"city":"Oslo"}', ""),
        (CITY, '{"town":', None),
        ({"schema": {"type": "integer"}}, '{"age":', " 7"),
        ({"regex": "It is [0-9]"}, "It is", " 7"),
        ({"regex": " [0-9]"}, "It is", " 7"),
    ],
)
def test_a_constraint_goes_on_from_a_prefill_that_starts_a_fitting_text(form, prefill, rest):
    vocabulary = chat_model().vocabulary
    prompt = vocabulary.encode_chat(Chat.of(("user", '{"city":'), ("assistant", prefill)))
    trace = after(form, vocabulary.encode(rest or ""), vocabulary, prompt)
    if rest is None:
        assert "which the prompt holds, breaks the schema" in trace.blocked
    else:
        assert trace.blocked is None and trace.removed_by(vocabulary.end) is None


def test_thoughts_that_the_template_opens_are_free_and_the_answer_is_constrained():
    source = "{% for m in messages %}{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}assistant\n<think>"
    vocabulary = replace(chat_model().vocabulary, chat_template=chat_template(source, {}))
    prompt, (x,) = vocabulary.encode_chat("Hi"), vocabulary.encode("x")

    def removed(reply):
        trace = after(CITY, vocabulary.encode(reply), vocabulary, prompt)
        return trace.removed_by(x), trace.removed_by(vocabulary.end)

    assert removed("Hm, {") == (None, "schema")
    assert removed("Hm, {</think>") == ("schema", "schema")
    assert removed('Hm, {</think>\n\n{"city":"Oslo"}') == ("schema", None)


def test_a_saved_sampler_whose_schema_is_none_still_opens():
    assert Sampler.restored({"schema": {"name": "Ada"}}).saved()["schema"] == {"name": "Ada"}
