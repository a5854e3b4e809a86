"""The check that a user's Python function accepts the reply. Only a flag or a keyword can give one."""

import json
import runpy
import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np

from tokenwalk.engine.checks.reply import Reply
from tokenwalk.engine.checks.rule import PASSED, UNDECIDED, CheckContext, Fill, Rule, Verdict, failed, shortened
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.models.errors import InputError, Option, reason

_LONGEST_REASON = 80  # characters


class Function(Rule):
    """The text only names the function. Nothing is ever loaded by it, so a saved check cannot run code."""

    kind, title, placeholder, in_tables = "check", "the function", "FILE.py:NAME", False
    help = "a walk must pass this Python function, NAME(answer, row)"

    def judge(self, reply: Reply) -> Verdict:
        if not reply.ended:
            return UNDECIDED
        assert self.context.function
        answer, name = _with_plain_calls(reply), self.text.rpartition(":")[2]
        try:
            result = self.context.function(answer, dict(self.context.row))
        except AssertionError as error:
            message = shortened(str(error).strip().partition("\n")[0], _LONGEST_REASON)
            return failed(message or f"fails {name}", answer, len(answer))
        except (Exception, SystemExit) as error:
            raise ValueError(f"{name} raised {error!r:.200} for the reply {answer!r:.60}") from None
        if not isinstance(result, bool | np.bool_):
            raise ValueError(f"{name} returned {result!r:.40}, and must return True or False")
        return PASSED if result else failed(f"fails {name}", answer, len(answer))

    def validate(self) -> None:
        if self.context.function is None:
            raise ValueError(f"{self.text:.80} was saved by name only, and is never loaded from a tree or a run")

    @classmethod
    def read(cls, value: object, name: Option, folder: Path, warn: Warn) -> str:
        if callable(value):
            return str(getattr(value, "__name__", type(value).__name__))
        if not isinstance(value, str) or not value.rpartition(":")[0] or not value.rpartition(":")[2].isidentifier():
            raise InputError(name, f" must be a function, or FILE.py:NAME, not {value!r:.40}")
        return value

    @classmethod
    def context_of(cls, value: object) -> CheckContext:
        if callable(value):
            return CheckContext(function=value)
        file, _, name = str(value).rpartition(":")
        path = Path(file).expanduser()
        try:
            return CheckContext(function=_loaded(path.resolve(), path.read_bytes(), name))
        except (Exception, SystemExit) as error:
            raise InputError(Option(cls.kind), f" {value} cannot be loaded: {reason(error):.200}") from None

    @classmethod
    def filled(cls, text: str, fill: Fill) -> str:
        return text


@lru_cache(maxsize=16)
def _loaded(path: Path, content: bytes, name: str) -> Callable[..., object]:
    """The file is run again only if its `content` has changed. As a script can, it may import its neighbours."""
    sys.path.insert(0, str(path.parent))
    try:
        function = runpy.run_path(str(path)).get(name)
    finally:
        sys.path.remove(str(path.parent))
    if not callable(function):
        raise ValueError(f"the file has no function {name}")
    return function  # type: ignore[no-any-return]


def _with_plain_calls(reply: Reply) -> str:
    """The reply without its thoughts, and with each call as JSON inside `<tool_call>`, whichever family wrote it."""
    if not reply.calls or any(call.fault for call in reply.calls):
        return reply.opening + reply.text
    calls = (f"<tool_call>{json.dumps(call.value, ensure_ascii=False)}</tool_call>" for call in reply.calls)
    return reply.answer + "\n".join(calls)
