"""A reply is read into thoughts, an answer and calls, whichever family wrote it."""

import json
from dataclasses import replace

import pytest

from tests.support.table_model import chat_model
from tokenwalk import InputError
from tokenwalk.engine.cases.case import Case, Start
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.checks.reply import read_reply
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.models.text.chat import Chat, chat_template

THOUGHTS = [
    "<think>Canberra? No.</think>Sydney",
    " <|channel|>analysis<|message|>Canberra? No.<|end|><|start|>assistant<|channel|>final<|message|>Sydney<|return|>",
    "<|channel>thought\nCanberra? No.<channel|>Sydney",
    "[THINK]Canberra? No.[/THINK]Sydney",
    "<|START_THINKING|>Canberra? No.<|END_THINKING|><|START_RESPONSE|>Sydney<|END_RESPONSE|>",
    "Here are my reasoning steps:\nCanberra? No.\n[BEGIN FINAL RESPONSE]\nSydney[END FINAL RESPONSE]",
]
CALLS = [
    '<tool_call>\n{"name":"w","arguments":{"city":"Paris"}}\n</tool_call>',
    "<tool_call>\n<function=w>\n<parameter=city>\nParis\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>w<arg_key>city</arg_key><arg_value>Paris</arg_value></tool_call>",
    '{"name": "w", "parameters": {"city":"Paris"}}',
    '[TOOL_CALLS]w[ARGS]{"city":"Paris"}',
    '[TOOL_CALLS][{"name": "w", "arguments": {"city":"Paris"}, "id": "a"}]',
    '<|tool_call>call:w{city:<|"|>Paris<|"|>}<tool_call|>',
    '<|channel|>commentary to=functions.w <|constrain|>json<|message|>{"city":"Paris"}',
    '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>w<｜tool▁sep｜>{"city":"Paris"}<｜tool▁call▁end｜><｜tool▁calls▁end｜>',
    '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>w\n```json\n{"city":"Paris"}\n```<｜tool▁call▁end｜>',
    '<minimax:tool_call>\n<invoke name="w">\n<parameter name="city">Paris</parameter>\n</invoke>\n</minimax:tool_call>',
    '<|tools_prefix|>[{"w": {"city": "Paris"}}]<|tools_suffix|>',
    '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "w", "parameters": {"city": "Paris"}}]<|END_ACTION|>',
]
CALL_SCHEMA = {
    "type": "object",
    "required": ["name", "arguments"],
    "properties": {"name": {"const": "w"}, "arguments": {"required": ["city"]}},
}
CALL_CHECKS = [
    Check("match-schema", json.dumps(CALL_SCHEMA)),
    Check("expected", '{"name": "w", "arguments": {"city": "Paris"}}'),
]


@pytest.mark.parametrize("text", THOUGHTS)
def test_thoughts_are_not_the_answer(text):
    reply = read_reply(text, ended=True)
    assert (reply.thoughts, reply.text) == ("Canberra? No.", "Sydney")
    prefixes = [text[:size] for size in range(len(text) + 1)]
    assert True not in Judge([Check("match", "Canberra")]).many(prefixes, ended=False)
    assert False not in Judge([Check("match", "^Sydney$")]).many(prefixes, ended=False)


def test_a_lone_closing_tag_ends_the_thoughts_only_where_the_prompt_was_not_seen():
    text, checks = "Canberra? No.\n</think>\n\nSydney", [Check("match", "Canberra")]
    assert Judge(checks, served=True)(text) is False and Judge(checks, prefill="<think>")(text) is False
    assert Judge(checks)(text) is True


@pytest.mark.parametrize("check", CALL_CHECKS, ids=lambda check: check.kind)
@pytest.mark.parametrize("text", CALLS)
def test_a_call_is_read_in_any_spelling(text, check):
    judge = Judge([check])
    assert judge(text) and judge("<think>Which?</think>\n" + text) and judge(text.replace("city", "town")) is False
    assert False not in judge.many([text[:size] for size in range(len(text) + 1)], ended=False)


def test_a_call_follows_other_text_only_where_there_are_tools():
    text = "Let me look.\n" + CALLS[1]
    assert Judge(CALL_CHECKS, tools=True)(text) and Judge(CALL_CHECKS, served=True)(text)
    assert Judge(CALL_CHECKS)(text) is False and Judge(CALL_CHECKS)("Let", ended=False) is False


def test_a_mark_inside_json_is_no_call():
    assert Judge([Check("match-json")], tools=True)('{"tag": "<tool_call>"}')


@pytest.mark.parametrize("bad", ["<tool_call>a b</tool_call>", '<tool_call>{"a": }</tool_call>'])
def test_one_bad_call_among_good_ones_is_not_json(bad):
    assert Judge([Check("match-json")]).many([bad + CALLS[0], CALLS[0] + bad], ended=True) == [False, False]


TOOLS = [{"type": "function", "function": {"name": "w", "parameters": {}}}]


def vocabulary(thought="<think>{}</think>", call="<tool_call>{}</tool_call>", opening=""):
    source = (
        "{% if tools %}You may call these functions: {{ tools | tojson }}<|end|>{% endif %}"
        "{% for m in messages %}{{ m.role }}\n"
        "{% if m.reasoning_content %}" + thought.replace("{}", "{{ m.reasoning_content }}") + "{% endif %}"
        "{{ m.content }}{% for c in m.tool_calls %}" + call.replace("{}", "{{ c.function | tojson }}") + "{% endfor %}"
        "<|end|>{% endfor %}{% if add_generation_prompt %}assistant\n" + opening + "{% endif %}"
    )
    return replace(chat_model().vocabulary, chat_template=chat_template(source, {}))


def case(tools=None, checks=CALL_CHECKS, text="a tool"):
    return Case(Prompt(chat=True, messages=Chat(({"role": "user", "content": text},), tools)), checks=tuple(checks))


def test_a_template_with_a_spelling_that_cannot_be_read_refuses_the_check_and_shows_it():
    with pytest.raises(InputError, match=r"spells its thoughts.*<ponder>THOUGHT</ponder>ANSWER"):
        case().start(vocabulary(thought="<ponder>{}</ponder>"))
    odd_calls = vocabulary(call="<use>{}</use>")
    with pytest.raises(InputError, match=r"spells its tool calls.*<use>"):
        case(TOOLS).start(odd_calls)
    assert not case().start(odd_calls).tools and case(TOOLS, checks=()).start(odd_calls).tools


def test_a_prompt_that_opens_thoughts_is_known_in_any_family():
    start = case().start(vocabulary(thought="[THINK]{}[/THINK]", opening="[THINK]"))
    judge = case(checks=[Check("match", "Canberra")]).judge(start)
    assert judge("Canberra", ended=False) is None and judge("Canberra? No.[/THINK]Sydney") is False


@pytest.mark.parametrize(
    ("asked", "has_tools"),
    [(case(TOOLS), True), (case(), False), (case(text="Call w inside <tool_call> tags."), True)],
)
def test_a_place_in_a_tree_knows_its_tools_as_its_request_did(asked, has_tools):
    words = vocabulary()
    ids = asked.prompt.context(words)
    place = Case(checks=asked.checks, place=Start(Text(ids, len(ids)), True, prompt=words.spell(ids).decode()))
    assert place.judge(place.start(words)).tools == asked.judge(asked.start(words)).tools == has_tools
