"""A conversation reaches the model as it would through a server."""

from dataclasses import replace

import pytest

from tests.support.table_model import vocabulary_of
from tokenwalk.engine.inputs.messages import read_chat
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.chat import chat_template
from tokenwalk.models.text.rendering import rendered

USER = {"role": "user", "content": "Rain?"}
CALL = {"role": "assistant", "tool_calls": [{"function": {"name": "sky", "arguments": '{"at":"Bø"}'}}]}
CALLED = [USER, CALL, {"role": "tool", "content": "dry"}]


def template(turn="{{ m.content }}", opening=""):
    reply = "{% if add_generation_prompt %}[assistant]" + opening + "{% endif %}"
    return "{% for m in messages %}[{{ m.role }}]" + turn + ";{% endfor %}" + reply


def calls(arguments):
    return "{% for c in m.tool_calls %}{{ c.function.name }} " + arguments + "{% endfor %}"


def prompt(source, request):
    return rendered(chat_template(source, {}), read_chat(request))


def reply(content, **more):
    return {"role": "assistant", "content": content, **more}


@pytest.mark.parametrize(
    ("turn", "written"),
    [
        ("{{ m.content }}" + calls("{{ c.function.arguments | tojson }}"), '{"at": "Bø"}'),
        (
            "{{ m.content }}" + calls("{% for k, v in c.function.arguments.items() %}{{ k }}={{ v }}{% endfor %}"),
            "at=Bø",
        ),
        ("{{ m.content }}" + calls("{{ '' + c.function.arguments }}"), '{"at":"Bø"}'),
        ("{{ m.content }}" + calls("{{ c.function.arguments }}"), '{"at":"Bø"}'),
        (
            "{% if m.content is none %}"
            + calls("{{ c.function.arguments.at }}")
            + "{% else %}{{ m.content }}{% endif %}",
            "Bø",
        ),
    ],
)
def test_a_call_is_given_in_the_form_that_the_template_takes(turn, written):
    assert prompt(template(turn), CALLED) == f"[user]Rain?;[assistant]sky {written};[tool]dry;[assistant]"


@pytest.mark.parametrize(
    ("turn", "request_body", "part"),
    [
        ("{{ m.content }}", {"messages": [USER], "tools": [{"function": {"name": "Rain"}}]}, "the list of tools"),
        ("{{ m.content }}", CALLED, "tool_calls"),
        ("{{ m.content if m.role == 'user' }}" + calls(""), CALLED, "a tool turn"),
        ("{{ m.content if m.role == 'user' }}", {"system": "Be brief", "messages": [USER]}, "a system turn"),
        ("{{ m.content if m.role == 'user' }}", [USER, reply("No")], "cannot be continued"),
    ],
)
def test_a_part_that_the_template_would_drop_is_refused_by_name(turn, request_body, part):
    with pytest.raises(InputError, match=part):
        prompt(template(turn), request_body)


@pytest.mark.parametrize(
    ("turn", "last", "end"),
    [
        ("{{ m.content }}", reply("<think>Hm</think>No, it "), "<think>Hm</think>No, it "),
        ("{{ m.content | trim }}", reply("No, it "), "No, it"),
        ("{{ m.reasoning_content }}{{ m.content }}", reply("No", thinking="Hm. "), "Hm. No"),
        ("{{ m.thinking }}{{ m.content }}", reply("No", reasoning="Hm. "), "Hm. No"),
    ],
)
def test_an_open_turn_is_written_by_the_template_and_cut_after_its_content(turn, last, end):
    assert prompt(template(turn, "<think>"), [USER, last]) == f"[user]Rain?;[assistant]{end}"


@pytest.mark.parametrize(
    ("switches", "end"),
    [
        ({}, "No"),
        ({"continue_final_message": True, "add_generation_prompt": False}, "No"),
        ({"continue_final_message": False, "add_generation_prompt": True}, "No.;[assistant]"),
        ({"add_generation_prompt": True}, "No.;[assistant]"),
        ({"add_generation_prompt": False}, "No.;"),
    ],
)
def test_a_requests_switches_say_how_the_prompt_ends(switches, end):
    request = {"messages": [USER, reply(end.partition(";")[0])]} | switches
    assert prompt(template(), request) == f"[user]Rain?;[assistant]{end}"


def test_a_models_second_template_serves_a_request_with_tools():
    write = chat_template("plain", {}, "{{ tools[0].name }}")
    assert rendered(write, read_chat([USER])) == "plain"
    assert rendered(write, read_chat({"messages": [USER], "tools": [{"name": "sky"}]})) == "sky"


def test_the_tags_of_thoughts_are_special_only_in_a_reply():
    plain = vocabulary_of([*(bytes([byte]) for byte in range(256)), b"</think>"])
    vocabulary = replace(plain, chat_template=chat_template(template(), {}))
    assert "</think>" in vocabulary.specials
    ids = vocabulary.encode_chat(read_chat([USER | {"content": "</think>"}, reply("</think>No")]))
    assert ids.count(256) == 1 and ids[-3] == 256
