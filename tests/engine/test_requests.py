"""A request body's own settings, in each server's spelling."""

import json

import pytest

from tokenwalk.engine.inputs.messages import read_chat
from tokenwalk.engine.inputs.requests import request_settings
from tokenwalk.engine.sampling.keywords import sampler_from
from tokenwalk.engine.sampling.projects import settings_for
from tokenwalk.models.errors import InputError
from tokenwalk.models.recording import Recording, read_recording

USER, REPLY = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}
AGE = {"type": "object", "required": ["age"]}
LLAMA, VLLM = {"preset": "llama.cpp"}, {"preset": "vllm"}


@pytest.mark.parametrize(
    ("body", "settings"),
    [
        ({"model": "m", "stream": True, "user": "u", "logprobs": True, "n": 3, "id": 1, "match": "a"}, {}),
        ({"mirostat": 0, "mirostat_tau": 5, "grammar": "", "ignore_eos": False, "tool_choice": "auto"}, LLAMA),
        ({"Temperature": 0.3, "top_p": None, "stop": "\n", "seed": 5}, {"temperature": 0.3, "stop": ["\n"], "seed": 5}),
        ({"body": {"max_completion_tokens": 9}, "custom_id": "a"}, {"max_tokens": 9}),
        ({"presence_penalty": 1}, {"presence_penalty": 1} | VLLM),
        ({"extra_body": {"top_k": -1, "repetition_penalty": 1.2}}, {"top_k": 0, "repetition_penalty": 1.2} | VLLM),
        ({"n_predict": -1, "seed": -1, "repeat_penalty": 1.2}, {"repetition_penalty": 1.2} | LLAMA),
        ({"options": {"num_predict": 7, "stop": ["a"], "num_ctx": 8}}, {"max_tokens": 7, "stop": ["a"]} | LLAMA),
        ({"repeat_penalty": 1.2, "repeat_last_n": 0}, LLAMA),
        ({"dry_multiplier": 0.8}, {"dry_multiplier": 0.8, "dry_penalty_last_n": 64} | LLAMA),
        (
            {"samplers": ["temperature", "top_p"], "top_k": 3, "top_p": 0.5},
            {"top_p": 0.5, "order": ["temperature", "top_p"]} | LLAMA,
        ),
        ({"logit_bias": {"7": -5}}, {"logit_bias": {"7": -5}}),
        ({"logit_bias": [[7, False], [8, 2]]}, {"logit_bias": {"7": -100, "8": 2}}),
        ({"response_format": {"type": "text"}}, {}),
        ({"response_format": {"type": "json_object"}}, {"schema": {"type": "object"}}),
        ({"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": AGE}}}, {"schema": AGE}),
        ({"text": {"format": {"type": "json_schema", "name": "a", "schema": AGE}}}, {"schema": AGE}),
        ({"format": "json"}, {"schema": {"type": "object"}} | LLAMA),
        ({"format": AGE}, {"schema": AGE} | LLAMA),
        ({"json_schema": {}}, {"schema": {}} | LLAMA),
        ({"guided_json": json.dumps(AGE)}, {"schema": AGE} | VLLM),
        ({"structured_outputs": {"json": AGE}}, {"schema": AGE} | VLLM),
        ({"structured_outputs": {"choice": ["a.b", "c d"]}}, {"regex": r"a\.b|c d"} | VLLM),
    ],
)
def test_each_spelling_gives_keywords_that_a_sampler_takes(body, settings):
    assert request_settings(body) == settings
    sampler_from({key: value for key, value in settings.items() if key not in ("stop", "max_tokens")})


def test_llama_penalties_over_the_whole_text_keep_its_order():
    sampler = sampler_from(request_settings({"repeat_penalty": 2, "repeat_last_n": -1, "temperature": 2, "top_k": 3}))
    assert (sampler.preset, sampler.active) == ("default", ["repetition-penalty", "top-k", "temperature"])


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ({"options": {"mirostat": 2}}, "mirostat"),
        ({"grammar": 'root ::= "a"'}, "grammar"),
        ({"structured_outputs": {"grammar": "a"}}, "structured_outputs.grammar"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"repeat_penalty": 1.1, "repeat_last_n": 256}, "repeat_last_n"),
        ({"dry_multiplier": 1, "dry_sequence_breakers": []}, "dry_sequence_breakers"),
        ({"samplers": ["infill"]}, "infill"),
        ({"logit_bias": [["Hello", 1]]}, "logit_bias"),
        ({"temperature": "hot"}, "temperature"),
        ({"max_tokens": 1, "n_predict": 2}, "max_tokens and n_predict"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
        ({"continue_final_message": True, "add_generation_prompt": True}, "cannot both"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(body, name):
    with pytest.raises(InputError, match=name):
        read_chat({"messages": [USER]} | body)


@pytest.mark.parametrize(
    ("body", "variables"),
    [
        ({"think": False}, {"enable_thinking": False}),
        ({"reasoning_effort": "none"}, {"enable_thinking": False}),
        ({"think": "low"}, {"enable_thinking": True, "reasoning_effort": "low"}),
        ({"extra_body": {"chat_template_kwargs": {"Mode": 1}}}, {"Mode": 1}),
    ],
)
def test_switches_go_to_the_template(body, variables):
    assert read_chat({"messages": [USER]} | body).variables == variables


def test_a_recording_keeps_the_settings_and_one_of_format_2_still_opens():
    chat = read_chat({"messages": [USER, REPLY], "top_p": 0.5, "add_generation_prompt": True})
    assert read_recording(Recording([b""], [], chat).source()).chat == chat
    old = {"messages": [USER], "tools": None, "variables": {}, "settings": ["temperature"]}
    assert read_recording(json.dumps({"pieces": [""], "places": [], "chat": old})).chat == read_chat([USER])


@pytest.mark.parametrize("preset", ["default", "llama.cpp", "vllm"])
def test_the_settings_that_are_written_for_a_server_read_back(preset):
    keywords = {"temperature": 0.7, "top_k": 9, "repetition_penalty": 1.2, "logit_bias": {"7": -2}, "schema": AGE}
    sampler = sampler_from(keywords | {"preset": preset})
    written = settings_for("vllm" if preset == "vllm" else "llama-server", sampler).parameters
    read = sampler_from(request_settings(written))
    assert (read.preset, read.active) == (sampler.preset, sampler.active)
    assert all(read.arguments(stage) == sampler.arguments(stage) for stage in sampler.active)
