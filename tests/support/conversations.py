"""A template with tool calls and thinking, and conversations with the prompts that it must give on any server."""

from tokenwalk.engine.inputs.messages import read_chat

TEMPLATE = (
    "{% for turn in messages %}[{{ turn.role }}]"
    "{% if turn.role == 'assistant' and '</think>' not in (turn.content or '') %}<think></think>{% endif %}"
    "{{ turn.content or '' }}"
    "{% for call in turn.tool_calls or [] %}{{ call.function.name }}{{ call.function.arguments | tojson }}{% endfor %}"
    "[end]{% endfor %}{% if add_generation_prompt %}[assistant]<think>{% endif %}"
)


def _chat(*turns, **switches):
    return read_chat({"messages": [{"role": "user", "content": "Tide?"}, *turns], **switches})


_CALL = {"id": "c1", "type": "function", "function": {"name": "tide", "arguments": '{"port": "Brest"}'}}
_REPLY = {"role": "assistant", "content": "Low."}
_ASKED = "[user]Tide?[end][assistant]"

CONVERSATIONS = {
    "tool call": (
        _chat({"role": "assistant", "tool_calls": [_CALL]}, {"role": "tool", "tool_call_id": "c1", "content": "2 m"}),
        _ASKED + '<think></think>tide{"port": "Brest"}[end][tool]2 m[end][assistant]<think>',
    ),
    "open turn": (_chat({"role": "assistant", "content": "<think>Hm</think>It"}), _ASKED + "<think>Hm</think>It"),
    "closed turn": (_chat(_REPLY, add_generation_prompt=True), _ASKED + "<think></think>Low.[end][assistant]<think>"),
    "no new reply": (_chat(_REPLY, add_generation_prompt=False), _ASKED + "<think></think>Low.[end]"),
}
