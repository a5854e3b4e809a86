import random

import httpx2
import numpy as np
import pytest

from tests.support.gguf_writer import gpt2_gguf
from tests.support.llama_server import llama_server
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.sampling.projects import PROJECTS, settings_for
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text, Trace
from tokenwalk.models.errors import InputError


def given(project, form):
    return settings_for(project, Sampler().updated(form))


@pytest.mark.parametrize("project", PROJECTS)
def test_a_projects_own_defaults_are_switched_off(project):
    parameters, losses = given(project, {})
    parameters = parameters.get("options", parameters)
    assert parameters.items() >= {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0}.items()
    assert (parameters.get("repeat_penalty") or parameters["repetition_penalty"], losses) == (1, [])


@pytest.mark.parametrize(
    ("project", "form", "expected"),
    [
        ("llama-server", {"schema": {"type": "array"}}, {"json_schema": {"type": "array"}}),
        ("ollama", {"schema": {"type": "array"}}, {"format": {"type": "array"}}),
        ("vllm", {"schema": {"type": "array"}}, {"structured_outputs": {"json": {"type": "array"}}}),
        ("vllm", {"regex": "a+"}, {"structured_outputs": {"regex": "a+"}}),
        ("vllm", {"logit-bias": {"7": -1}}, {"logit_bias": {"7": -1}}),
        ("transformers", {"logit-bias": {"7": -1}}, {"sequence_bias": [[[7], -1]]}),
        ("transformers", {"temperature": 0, "no-repeat-ngram": 3}, {"do_sample": False, "no_repeat_ngram_size": 3}),
    ],
)
def test_a_setting_takes_the_projects_shape(project, form, expected):
    parameters = given(project, form).parameters
    assert {key: parameters[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("project", "form", "loss"),
    [
        ("llama-server", {"regex": "a"}, "regex is left out"),
        ("vllm", {"xtc-probability": 1}, "xtc is left out"),
        ("vllm", {"regex": "1", "schema": {}}, "schema is left out"),
        ("vllm", {"dynatemp-range": 1}, "dynatemp-range is left out"),
        ("vllm", {"top-k": 5, "min-p": 0.1}, "vLLM runs these in another order: min-p, top-k"),
        ("vllm", {"presence-penalty": 1}, "vLLM's presence-penalty counts only what follows the prompt"),
        ("ollama", {"logit-bias": {"1": 1}}, "logit-bias is left out"),
        ("transformers", {"repetition-penalty": 2, "preset": "llama.cpp"}, "counts the whole text"),
    ],
)
def test_what_cannot_be_expressed_is_named(project, form, loss):
    (said,) = given(project, form).losses
    assert loss in said


@pytest.mark.parametrize("project", ["llama-server", "ollama"])
@pytest.mark.parametrize("form", [{}, {"top-k": 2**31, "dry-allowed-length": 2**31, "dry-penalty-last-n": 2**31}])
def test_llama_cpp_gets_counts_that_it_accepts(project, form):
    parameters = given(project, form).parameters
    parameters = parameters.get("options", parameters)
    assert all(0 <= parameters.get(name, 0) < 2**31 for name in ("top_k", "dry_allowed_length"))
    assert parameters["repeat_last_n"] == parameters.get("dry_penalty_last_n", 2**20) == 2**20


def test_ollama_never_gets_typical_p():
    parameters, losses = given("ollama", {"typical-p": 0.5})
    assert "typical_p" not in parameters["options"]
    assert losses == ["typical-p is left out, as Ollama cannot express it"]


def test_a_temperature_that_vllm_refuses_is_refused():
    assert given("vllm", {"temperature": 2}).parameters["temperature"] == 2
    with pytest.raises(InputError, match="vLLM takes a temperature of at most 2, not 3"):
        given("vllm", {"temperature": 3})


TOLERANCE = 0.005  # in any token's probability
PROMPTS = [
    "I like tea and I like cake and I like tea and I like",
    'He said: "the cat sat on the mat", and the cat sat on the',
    "The keeper of the lighthouse had not slept. " * 9 + "By morning the keeper of the",
    "Once upon a",
]
CHOICES = {
    "repetition-penalty": (1.02, 1.1),
    "presence-penalty": (-0.5, 1.5),
    "frequency-penalty": (0.1, 0.6),
    "dry-multiplier": (0.3, 0.8, 2),
    "dry-base": (1.1, 2.5),
    "dry-allowed-length": (1, 3),
    "dry-penalty-last-n": (6, 40),
    "top-n-sigma": (0.8, 1.5, 2),
    "top-k": (5, 40, 300),
    "typical-p": (0.5, 0.9),
    "top-p": (0.6, 0.95),
    "min-p": (0.02, 0.1),
    "xtc-probability": (1,),
    "xtc-threshold": (0.03, 0.2),
    "temperature": (0.5, 0.8, 1.5),
    "dynatemp-range": (0.3, 0.7),
    "dynatemp-exp": (0.5, 2),
    "logit-bias": ({"640": -2, "8887": 1.5, "2603": -100}, {"262": -5, "12187": 3}),
}


@pytest.fixture(scope="module")
def difference(gpt2):
    """The largest, over the tokens, between the server's probability for some parameters and a sampler's."""
    predictor = Predictor(gpt2)
    exact = ("--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off", "--threads", "1")

    def measure(prompt, parameters, sampler):
        ids = gpt2.vocabulary.encode(prompt)
        body = {"prompt": ids, "n_predict": 1, "n_probs": 200, "post_sampling_probs": True} | parameters
        (entry,) = client.post(f"{server.url}/completion", json=body).json()["completion_probabilities"]
        theirs = {each["id"]: each["prob"] for each in entry["top_probs"]}
        ours = np.exp(Trace(predictor.after(ids), sampler, Text(ids, len(ids))).final.logprobs)
        return max(abs(ours[token] - theirs.get(token, 0)) for token in {*theirs, *np.argsort(-ours)[:20].tolist()})

    with llama_server(gpt2_gguf("f32"), *exact) as server, httpx2.Client(trust_env=False, timeout=120) as client:
        yield measure


@pytest.mark.server
def test_llama_server_gives_our_probabilities_for_the_settings_that_we_write(difference):
    """`pytest -s` shows the largest difference."""
    choose, differences = random.Random(17), []
    while len(differences) < 50:
        form = {name: choose.choice(values) for name, values in CHOICES.items() if choose.random() < 0.4}
        sampler = Sampler().updated(form | {"preset": "llama.cpp"})
        parameters, losses = settings_for("llama-server", sampler)
        if not losses:
            differences.append(difference(choose.choice(PROMPTS), parameters, sampler))
            assert differences[-1] < TOLERANCE, form
    print(f"largest {max(differences):.4f}, median {np.median(differences):.5f}")


@pytest.mark.server
def test_llama_server_follows_our_order_and_window(difference):
    sampler = Sampler().updated({"temperature": 2, "top-p": 0.2, "frequency-penalty": 0.3})
    assert difference(PROMPTS[2], settings_for("llama-server", sampler).parameters, sampler) < TOLERANCE


@pytest.mark.server
@pytest.mark.parametrize(
    ("form", "warned"),
    [({"logit-bias": {"2603": -20}}, False), ({"logit-bias": {"2603": -100}}, True), ({"top-n-sigma": 1.5}, True)],
)
def test_llama_servers_typical_p_goes_wrong_where_we_warn_of_it(difference, form, warned):
    sampler = Sampler().updated(form | {"typical-p": 0.5})
    parameters, losses = settings_for("llama-server", sampler)
    assert bool(losses) == warned == (difference(PROMPTS[3], parameters, sampler) > TOLERANCE)
