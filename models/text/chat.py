"""A conversation, and the chat template that writes it out as a model's prompt."""

import atexit
import json
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenwalk.models.errors import TokenwalkError

TEMPLATE_SECONDS = 3

Message = Mapping[str, Any]  # a role, its content as one text, and whatever else a template may read


@dataclass(frozen=True)
class Chat:
    messages: tuple[Message, ...]
    tools: list[Any] | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)  # for the template, such as `enable_thinking`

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
        text, fault = _renderer.ask([source, {"documents": None, **tokens, **chat.variables, **given}])
        if fault:
            raise TokenwalkError(f"the model's chat template failed: {fault}")
        return str(text)

    return render


class _Renderer:
    """Starts renderer.py when it is first needed, and again after a template has killed it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        atexit.register(self._end)

    def ask(self, request: object) -> Any:
        line, answer = json.dumps(request), ""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", Path(__file__).with_name("renderer.py"), str(TEMPLATE_SECONDS)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    text=True,
                    start_new_session=True,  # out of reach of Ctrl+C
                )
            assert self._process.stdin and self._process.stdout
            try:
                with suppress(BrokenPipeError):
                    print(line, file=self._process.stdin, flush=True)
                answer = self._process.stdout.readline()
            finally:
                if not answer:  # or an answer that nobody waited for would pass for the next one
                    self._end()
        return json.loads(answer) if answer else [None, f"it was stopped after {TEMPLATE_SECONDS} s"]

    def _end(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


_renderer = _Renderer()
