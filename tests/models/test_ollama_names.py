import math

import pytest
from pytest import approx

import tokenwalk
from tests.support.fake_ollama import CONTROL, END, HALF_EMOJI, LEAD, SPACE, A, B, FakeOllama
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.text.chat import Chat


@pytest.fixture
def server(cache):
    with FakeOllama() as server:
        yield server


def after_a(server, *likeliest):
    model = load_model(Choice(server.url))
    server.likeliest = likeliest
    server.requests.clear()
    return Predictor(model).after((A,))


def at_rank(rank):
    return approx((rank * math.log(0.5), rank))


def test_a_reply_ends(server):
    server.likeliest = [END, A]
    with pytest.warns(match="count as unseen"):
        (choice,) = tokenwalk.load(server.url).complete("a", temperature=0, max_tokens=5).choices
    assert (list(choice.token_ids), choice.finish_reason) == ([END], "stop")


@pytest.mark.parametrize("likelier", [(), (A,), (LEAD,), (CONTROL, B, LEAD)])
def test_the_end_is_told_from_other_tokens_without_a_name(server, likelier):
    after = after_a(server, *likelier, END)
    assert after.figures(END)[:2] == at_rank(len(likelier) + 1)
    assert after.logprob(LEAD) is after.logprob(CONTROL) is None


@pytest.mark.parametrize("likelier", [(), (HALF_EMOJI,), (A, HALF_EMOJI, B)])
def test_a_space_does_not_take_the_figure_of_half_an_emoji(server, likelier):
    after = after_a(server, *likelier, SPACE)
    assert after.figures(SPACE)[:2] == at_rank(len(likelier) + 1) and after.logprob(HALF_EMOJI) is None


def test_a_figure_stays_unknown_if_the_server_draws_another_candidate(server):
    server.steered = False
    after = after_a(server, A, HALF_EMOJI, SPACE, END, B)
    assert (after.logprob(SPACE), after.logprob(END), len(server.generations)) == (None, None, 2)
    assert after.figures(B)[:2] == at_rank(5)


def test_an_older_release_is_not_asked_again(server):
    server.version = "0.24.0"
    assert after_a(server, A, SPACE).figures(SPACE)[:2] == at_rank(2) and len(server.generations) == 1


def test_a_model_replaced_under_its_name_is_noticed(server):
    predictor = Predictor(load_model(Choice(server.url)))
    server.digest = "2"
    with pytest.raises(TokenwalkError, match="now serves another model"):
        predictor.after((A,))


ANSWERED = Chat.of(("user", "a"), ("assistant", "b")).messages


@pytest.mark.parametrize(
    ("chat", "told"),
    [
        (Chat(ANSWERED, continue_final_message=False), "cannot close that turn"),
        (Chat(ANSWERED[:1], add_generation_prompt=False), "add_generation_prompt cannot be false"),
        (Chat(ANSWERED[:1], variables={"date_string": "today"}), "cannot give its template 'date_string'"),
    ],
)
def test_what_ollama_would_ignore_is_refused(server, chat, told):
    with pytest.raises(InputError, match=told):
        load_model(Choice(server.url)).vocabulary.encode_chat(chat)
