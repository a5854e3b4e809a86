"""A conversation, and the chat template that writes it out as a model's prompt."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tokenwalk.models.confined import Confined, Failed
from tokenwalk.models.errors import TokenwalkError

_render = Confined("tokenwalk.models.text.template:render")

Message = Mapping[str, Any]  # a role, its content as one text, and whatever else a template may read


@dataclass(frozen=True)
class Chat:
    messages: tuple[Message, ...]
    tools: list[Any] | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)  # for the template, such as `enable_thinking`
    settings: tuple[str, ...] = ()  # the names of a request's sampler settings, which are no part of the prompt

    @classmethod
    def of(cls, *turns: tuple[str, str]) -> "Chat":
        return cls(tuple({"role": role, "content": content} for role, content in turns))

    @property
    def open(self) -> bool:
        """Whether it ends in a reply, which is then to be continued."""
        return bool(self.messages) and self.messages[-1]["role"] == "assistant"


Template = Callable[[Chat], str]  # writes out every turn, up to the start of the next reply


def chat_template(source: str, tokens: Mapping[str, str]) -> Template:
    """`tokens` gives `bos_token` and its like."""

    def render(chat: Chat) -> str:
        given = {"messages": chat.messages, "tools": chat.tools, "add_generation_prompt": True}
        try:
            return str(_render(source, {"documents": None, **tokens, **chat.variables, **given}))
        except Failed as error:
            raise TokenwalkError(f"the model's chat template failed: {error}") from None

    return render
