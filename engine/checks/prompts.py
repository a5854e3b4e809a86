"""What a prompt and its chat template say about the reply: how it starts, and whether we can read it at all."""

import re
from functools import lru_cache
from typing import Any

from tokenwalk.engine.checks.calls import CALL_MARKS, as_bare_call
from tokenwalk.engine.checks.reply import Reply, read_reply
from tokenwalk.engine.checks.rule import shortened
from tokenwalk.engine.checks.spellings import LEAD_INS, THOUGHTS
from tokenwalk.engine.text.tokens import shared_start
from tokenwalk.engine.text.turns import prefill_of, turns_of
from tokenwalk.models.errors import InputError, Option, TokenwalkError
from tokenwalk.models.text.chat import THINK, Chat, Message, Template
from tokenwalk.models.text.rendering import rendered
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

_TAIL = 32  # tokens, in which any opening mark fits
_QUESTION, _THOUGHT, _ANSWER, _TOOL = "ZQquestionQZ", "ZQthoughtQZ", "ZQanswerQZ", "ZQtoolQZ"
_USER = {"role": "user", "content": _QUESTION}
_ARGUMENTS = {"ZQtextQZ": "Bodø, N", "ZQcountQZ": 2}
_PROPERTIES = {
    "ZQtextQZ": {"type": "string", "description": _TOOL},
    "ZQcountQZ": {"type": "integer", "description": _TOOL},
}
_PARAMETERS = {"type": "object", "properties": _PROPERTIES, "required": list(_PROPERTIES)}
_TOOLS = [{"type": "function", "function": {"name": _TOOL, "description": _TOOL, "parameters": _PARAMETERS}}]
_CALL = {"name": _TOOL, "arguments": _ARGUMENTS}
_SHORTEST_SIGN = 12  # characters of a template's words about tools, by which a prompt is known to offer some


def prefill_in(vocabulary: Vocabulary, prompt: Ids, *, is_chat: bool) -> str:
    """The start of the reply that the prompt holds, as a `Judge` takes it."""
    if mark := _last_mark(vocabulary.spell(prompt[-_TAIL:]).decode(errors="replace")):
        return mark
    if not is_chat:
        return ""
    answer, thinking = prefill_of(vocabulary, prompt)
    return THINK if thinking else _open_thought(vocabulary, prompt) or answer


def _last_mark(prompt: str) -> str:
    """The mark of thoughts or of an answer that the prompt ends with, if it does."""
    return next((mark for mark in (*THOUGHTS, *LEAD_INS) if prompt.rstrip().endswith(mark)), "")


def _open_thought(vocabulary: Vocabulary, prompt: Ids) -> str:
    """The mark of thoughts that a prefilled turn has opened, and not closed."""
    text = vocabulary.spell(prompt).decode(errors="replace")
    opened = [mark for mark, closing in THOUGHTS.items() if text.rfind(mark) > text.rfind(closing)]
    if not opened or len(turns := turns_of(vocabulary, prompt)) < 2:
        return ""
    last_turn = vocabulary.spell(prompt[turns[-2].through :]).decode(errors="replace")
    return next((mark for mark in opened if mark in last_turn), "")


def shows_a_call(prompt: str) -> bool:
    """Whether the prompt has the mark of a call, as one that describes its tools in its own words does."""
    return any(mark in prompt for mark in CALL_MARKS)


def lists_tools(template: Template, prompt: str) -> bool:
    """Whether the prompt has any words that the template writes only when it is given tools."""
    return any(sign in prompt for sign in _signs_of_tools(template))


@lru_cache(maxsize=8)
def _signs_of_tools(template: Template) -> list[str]:
    plain, with_tools = _rendered(template, Chat((_USER,))), _rendered(template, Chat((_USER,), _TOOLS))
    pieces = (piece.strip() for piece in re.split(r"ZQ\w+?QZ|\n", with_tools))
    return [piece for piece in pieces if len(piece) >= _SHORTEST_SIGN and piece not in plain]


def refuse_unreadable(template: Template, *, tools: bool) -> None:
    """Have the template write a known thought, and a call if there are `tools`. They must be read back."""
    for what, written in (("thoughts or its answer", _misread_answer), ("tool calls", _misread_call))[: 1 + tools]:
        if text := written(template):
            example = re.sub(r"ZQ(\w+?)QZ", lambda name: name[1].upper(), text).strip()
            raise InputError(
                f"the checks cannot be used: this model's template spells its {what} in a way that tokenwalk cannot "
                f"read, as in {shortened(example, 120)!r}. A server that parses them can be asked with ",
                Option("server_draws"),
            )


@lru_cache(maxsize=8)
def _misread_answer(template: Template) -> str:
    """What the template writes for a thought and an answer, if that is not read back."""
    thoughts = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
    prefill, text, follows_prompt = written_reply(template, {"content": _ANSWER, **thoughts})
    text, found, _ = text.partition(_ANSWER)
    if not found or not (follows_prompt or _THOUGHT in text):
        return ""
    reply = read_reply(text + _ANSWER, prefill, ended=True)
    if _THOUGHT not in text and reply is None:
        return ""  # the prompt opens thoughts that the template never writes out
    return "" if reply and reply.text.strip() == _ANSWER else prefill + text + _ANSWER


@lru_cache(maxsize=8)
def _misread_call(template: Template) -> str:
    """What the template writes for a call, if that is not read back."""
    call = {"id": "call00001", "type": "function", "function": _CALL}
    _, text, _ = written_reply(template, {"content": "", "reasoning_content": "", "tool_calls": [call]}, _TOOLS)
    if _TOOL not in text:
        return ""
    return "" if calls_written(text) == [_CALL] else text


def calls_written(text: str) -> list[Any]:
    """The name and arguments of each call in a turn that a template wrote, with the marks that close the turn."""
    reply = Reply(text, tools=True)
    bare = as_bare_call(Reply(text[: text.rfind("}") + 1]).documents[0])
    values = [call.value for call in reply.calls or filter(None, [bare])]
    return [{key: value.get(key) for key in _CALL} if isinstance(value, dict) else None for value in values]


def written_reply(template: Template, turn: Message, tools: list[Any] | None = None) -> tuple[str, str, bool]:
    """The prefill and the text of a reply as the template writes it, and whether it goes on from the usual prompt."""
    variables = {"enable_thinking": True}
    asked = Chat((_USER,), tools, variables)
    answered = Chat((_USER, {"role": "assistant", **turn}), tools, variables, {}, False, False)
    prompt, whole = (_rendered(template, chat).rpartition(_QUESTION)[2] for chat in (asked, answered))
    if whole.startswith(prompt.rstrip()):
        return _last_mark(prompt), whole.removeprefix(prompt.rstrip()), bool(prompt)
    # The two part ways, perhaps inside a mark. The reply starts where that mark does.
    shared = re.sub(r"<[^<>]*\Z", "", _shared_start(prompt, whole))
    text = whole.removeprefix(shared)
    thought = turn.get("reasoning_content")
    if thought and text.lstrip().startswith(thought) and not _last_mark(shared):
        return _last_mark(prompt), text, False  # only the prompt has the mark that opens the thoughts
    return _last_mark(shared), text, False


def _shared_start(first: str, second: str) -> str:
    return first.encode()[: shared_start(first.encode(), second.encode())].decode(errors="ignore")


def _rendered(template: Template, chat: Chat) -> str:
    try:
        return rendered(template, chat)
    except TokenwalkError:  # it has no way to write this, and so shows no spelling
        return ""
