"""The sampler of a conversation: what neither a flag nor the request sets comes from whatever would serve it."""

import json
from dataclasses import replace

import pytest

from tests.api.test_whole_replies import USER
from tests.support.fake_api import FakeApi
from tests.support.fake_ollama import FakeOllama
from tests.support.fake_server import FakeServer
from tests.support.table_model import TableModel
from tokenwalk.engine.cases.defaults import sampler_line, with_default_sampler
from tokenwalk.engine.jobs.complete import CompleteJob
from tokenwalk.models import defaults
from tokenwalk.models.load import Choice, load_model

# What llama-server f5e6915c2 gives in /props when it is started without options, less keys that are no sampler's.
PROPS = {
    "seed": 4294967295,
    "temperature": 0.800000011920929,
    "dynatemp_range": 0.0,
    "dynatemp_exponent": 1.0,
    "top_k": 40,
    "top_p": 0.949999988079071,
    "min_p": 0.05000000074505806,
    "top_n_sigma": -1.0,
    "typical_p": 1.0,
    "xtc_probability": 0.0,
    "xtc_threshold": 0.10000000149011612,
    "repeat_last_n": 64,
    "repeat_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "dry_multiplier": 0.0,
    "dry_base": 1.75,
    "mirostat": 0,
    "dry_allowed_length": 2,
    "dry_penalty_last_n": 64,
    "max_tokens": -1,
    "n_predict": -1,
    "samplers": ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"],
}
LLAMA = {"temperature": 0.8, "top-k": 40, "top-p": 0.95, "min-p": 0.05, "preset": "llama.cpp"}


def declaring(default, **can):
    model = TableModel()
    model.can = replace(model.can, default_sampler=default, **can)
    return model


def filled(model, request=None, **flags):
    """Return the saved sampler without its seed, the line that names it, and any warnings."""
    said = []
    case = CompleteJob.of(messages={"messages": [USER]} | (request or {}), **flags).case_of(None, said.append)
    case = with_default_sampler(case, model, said.append)
    assert with_default_sampler(case, model, said.append) == case
    return {key: value for key, value in case.sampler.saved().items() if key != "seed"}, sampler_line(case, model), said


def test_a_flag_wins_over_the_request_and_that_over_the_server():
    model = declaring(defaults.of_llama_server(PROPS))
    assert filled(model)[::2] == (LLAMA, [])
    settings, line, _ = filled(model, {"temperature": 1, "top_p": 0.5, "min_p": 0.1}, top_p=0.7)
    assert settings == {"top-k": 40, "top-p": 0.7, "min-p": 0.1, "preset": "llama.cpp"}
    assert line == (
        "sampler: temperature 1, min-p 0.1 from the request; top-k 40 from llama-server's /props; top-p 0.7 as given"
    )


def test_a_stage_that_the_request_leaves_out_of_its_samplers_stays_off():
    settings, _, _ = filled(declaring(defaults.of_llama_server(PROPS)), {"samplers": ["top_k", "temperature"]})
    assert settings.keys() - {"order", "preset"} == {"temperature", "top-k"}


@pytest.mark.parametrize(
    ("default", "settings"),
    [
        (defaults.of_generation_config({"eos_token_id": 2, "max_new_tokens": 5, "top_p": None}), {}),
        (
            defaults.of_generation_config({"temperature": 0.7, "top_k": 20, "repetition_penalty": 1.05}),
            {"temperature": 0.7, "top-k": 20, "repetition-penalty": 1.05, "preset": "vllm"},
        ),
        (defaults.of_gguf({}), {}),
        (
            defaults.of_gguf({"general.sampling.temp": "0.600000", "general.sampling.top_k": "20"}),
            {"temperature": 0.6, "top-k": 20, "preset": "llama.cpp"},
        ),
        (defaults.of_ollama({"top_k": 7}), {"temperature": 0.8, "top-k": 7, "top-p": 0.9, "preset": "llama.cpp"}),
    ],
)
def test_each_source_is_read(default, settings):
    assert filled(declaring(default))[::2] == (settings, [])


@pytest.mark.parametrize(
    ("odd", "named"),
    [
        ({"mirostat": 2}, "mirostat"),
        ({"repeat_penalty": 1.1}, "repetition-penalty"),
        ({"repeat_penalty": 1.1, "mirostat": 1}, "mirostat"),
        ({"typical_p": 7}, "typical_p"),
        ({"typical_p": "high"}, "typical_p"),
    ],
)
def test_a_default_that_cannot_be_honoured_is_named_and_the_others_stand(odd, named):
    settings, _, said = filled(declaring(defaults.of_llama_server(PROPS | odd), raw_logits=False))
    assert settings == LLAMA and any(named in each for each in said)


def test_a_source_that_cannot_be_read_is_named():
    settings, _, (said, _) = filled(declaring(defaults.DefaultSampler("generation_config.json", None)))
    assert settings == {} and "generation_config.json cannot be fetched" in said


@pytest.mark.parametrize("route", [(), ("--server-draws",)])
def test_odds_on_llama_server_has_its_sampler_on_either_route(shell, route):
    with FakeServer(params=PROPS) as server:
        run = shell.json("odds", "--model", server.url, "--chat", "a", "--n", 1, "--max-tokens", 1, "--seed", 1, *route)
        assert run["results"][0]["sampler"] == LLAMA | {"seed": 1}
        assert not route or server.requests[-1].body.keys() == {"model", "messages", "max_tokens", "seed"}


def test_odds_names_the_sampler_in_one_line(shell, tmp_path):
    rows = [{"prompt": "a"}, {"prompt": "b"}, {"prompt": "c", "temperature": 0}]
    (tmp_path / "cases.json").write_text(json.dumps(rows))
    with FakeServer(params={"top_k": 3}) as server:
        flags = "--model", server.url, "--chat", "--server-draws", "--n", 1, "--top-p", 0.5
        err = shell("odds", "--cases", tmp_path / "cases.json", *flags).err
    assert "sampler: top-k 3 from llama-server's /props; top-p 0.5 as given (in 2 of 3 trials)\n" in err


def test_next_takes_it_for_a_conversation_and_not_for_a_plain_text(shell):
    with FakeServer(params={"top_k": 3}) as server:
        kept = [shell.json("next", "--model", server.url, "a", *flags)["kept"] for flags in (["--chat"], [])]
    assert kept == [3, None]  # the second keeps all, of which a server lists only some


@pytest.mark.parametrize("whole_replies", [False, True])
def test_ollamas_parameters_go_over_its_defaults(whole_replies, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENWALK_CACHE_DIR", str(tmp_path))
    with FakeOllama(
        parameters='stop                           "<|end|>"\ntemperature                    0.6'
    ) as server:
        _, line, _ = filled(load_model(Choice(server.url, whole_replies=whole_replies)))
    assert line == "sampler: top-k 40, top-p 0.9, temperature 0.6 from Ollama's parameters"


def test_an_api_is_said_to_have_settings_of_its_own():
    with FakeApi() as server:
        model = load_model(Choice(server.url))
    assert filled(model)[1] == "sampler: the server's own settings, which it does not tell"
    assert filled(model, {"temperature": 0})[1].startswith("sampler: temperature 0 from the request; otherwise the")
