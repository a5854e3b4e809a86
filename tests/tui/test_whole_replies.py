"""`w` on a server that only draws whole replies."""

import math
from contextlib import asynccontextmanager

import pytest
from pytest import approx

import tokenwalk
from tests.api.test_whole_replies import REQUEST, without_seed
from tests.support.fake_api import FakeApi
from tests.support.fake_server import FakeServer
from tests.tui.driving import explore
from tokenwalk.engine.checks.judge import Check
from tokenwalk.engine.inputs.messages import read_request
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.models.load import Choice, load_model
from tokenwalk.tui.explorer.cases import open_case
from tokenwalk.tui.opening import Opening
from tokenwalk.tui.overlays.cases import Cases

QUESTION = Prompt("Is it so?", chat=True)


@pytest.fixture
def server():
    with FakeApi() as server:
        yield server


@asynccontextmanager
async def on(server, **options):
    async with explore(lambda *_: load_model(Choice(server.url)), size=(100, 40), **options) as user:
        await user.ui.session.ready()
        await user.settle()
        yield user


def firsts(user):
    return {user.tree.pieces[node.token]: node for node in user.tree.cursor.children}


async def test_each_reply_is_a_branch_with_its_logprobs_and_candidates(server):
    async with on(server, text=QUESTION) as user:
        assert "only draws whole replies" in user.screen
        await user.keys("w", "down", *"12")
        assert "A run sends 12 requests" in user.screen and "search" not in user.screen and server.bodies == []
        await user.keys("enter")
        assert len(server.bodies) == sum(node.walks for node in firsts(user).values()) == 12
        assert (firsts(user)[b"No"].logprob, firsts(user)[b"No"].rank) == (approx(math.log(0.25)), 2)
        await user.keys("escape", "right")
        assert user.text.endswith("Yes") and "25.0%" in user.row("·well")
        await user.keys("w", "enter")  # from inside a reply, they start where the prompt ends
        assert [body["messages"] for body in server.bodies] == [[{"role": "user", "content": "Is it so?"}]] * 24
        assert len({body["seed"] for body in server.bodies}) == 24


async def test_a_saved_tree_sends_its_request_as_it_was_and_grows_on(server):
    server.dialect, server.models = "lmstudio", ("small", "large")
    async with on(server, text=Prompt(chat=True, messages=read_request(REQUEST)), top_p=0.5) as user:
        user.tree.stops, user.tree.max_tokens = ("END",), 50
        await user.keys("w", "down", "6", "enter", "escape")
        name = user.ui.session.autosave.name
    async with on(server, tree=name) as user:
        await user.keys("w", "down", "6", "enter")
        assert user.ui.session.autosave.name == name and sum(node.walks for node in firsts(user).values()) == 12
        assert all(node.logprob is None for node in firsts(user).values()) and firsts(user).keys() <= {b"Yes", b"No"}
    assert list(map(without_seed, server.bodies)) == [REQUEST | {"logprobs": True, "top_logprobs": 5}] * 12


async def test_no_other_key_sends_a_request(server):
    async with on(server, text=QUESTION) as user:
        await user.keys("w", "down", "4", "enter", "escape")
        for key in [" ", "enter", "c", "r", "right", "right", "right", "W", "y", "V", "=", "a", "/", "b"]:
            await user.keys(key, "escape")
        assert len(server.bodies) == 4


async def test_a_bias_on_one_of_our_own_ids_is_never_sent(server):
    async with on(server, text=QUESTION, logit_bias={"8": 5}) as user:
        await user.keys("w", "enter")
        assert "logit bias cannot be sent" in user.screen and server.bodies == []


async def test_blame_is_refused(server):
    async with on(server, text=QUESTION) as user:
        user.tree.checks = (Check("match", "never"),)
        await user.keys("w", "down", "2", "enter", "W")
        assert "this job needs" in user.screen and len(server.bodies) == 2


async def test_a_recorded_case_opens_without_a_request(server):
    with pytest.warns(tokenwalk.TokenwalkWarning, match="sending"):
        trial = tokenwalk.load(server.url).odds(cases=["Is it so?"], chat=True, match="Yes", n=2).results[0].cases[0]
    async with on(server, text=QUESTION) as user:
        opened = await open_case(user.ui, trial, None)
        assert "recorded replies" in opened.caveat and len(server.bodies) == 2


async def test_a_table_of_cases_runs_on_a_plain_api(server):
    cases = [{"id": "sky", "prompt": "Is it blue?", "match": "Yes"}, {"id": "sea", "prompt": "Wet?", "match": "Yes"}]
    async with on(server) as user:
        Cases("cases", Opening(cases=cases, chat=True, n=4, seed=1).run_of_cases()).start_in(user.ui)
        user.app.keyboard.rest()
        await user.settle()
        assert len(server.bodies) == 8 and "sky" in user.screen and "sea" in user.screen


@pytest.mark.parametrize(("text", "top_k"), [(QUESTION, 3), ("Once", 0)])
async def test_a_new_conversation_starts_with_the_servers_sampler_under_the_users_own(text, top_k):
    with FakeServer(params={"top_k": 3, "temperature": 0.8}) as server:
        async with on(server, text=text, temperature=0.5) as user:
            assert (user.tree.sampler.value("top-k"), user.tree.sampler.value("temperature")) == (top_k, 0.5)
            assert not user.tree.edited
