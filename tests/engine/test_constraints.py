import itertools
import json
import math
import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import tokenwalk
from tests.engine.traces import logits_of, trace_of
from tests.support.table_model import TableModel, vocabulary_of
from tokenwalk.engine.analysis.search import Constraint, beam_search, exact_search
from tokenwalk.engine.analysis.walks import Walk, draw_walks
from tokenwalk.engine.predictor import Predictor
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.models.errors import InputError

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
