"""The process in which chat templates run, since only a process can be held to a time and an amount of memory.

It reads a request a line, `[source, variables]`, and answers `[text, fault]`. It imports nothing of ours.
"""

import json
import signal
import sys
from datetime import datetime
from functools import lru_cache, partial
from typing import NoReturn

from jinja2 import Template
from jinja2.ext import Extension, loopcontrols
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

_MEMORY = 1 << 30  # bytes
_ADDED = 1_000_000  # characters that a template may write, beyond twice what it was given


class _Generation(Extension):
    """`{% generation %}` marks a reply for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


@lru_cache(maxsize=4)
def _compiled(source: str) -> Template:
    """In the dialect that transformers gives to templates."""
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _Generation]
    )
    sandbox.filters["tojson"] = partial(json.dumps, ensure_ascii=False)  # Jinja's own escapes for HTML
    helpers = {"raise_exception": _refuse, "strftime_now": lambda layout: datetime.now().strftime(layout)}
    return sandbox.from_string(source, helpers)


def _render(request: str) -> str:
    source, variables = json.loads(request)
    parts, room = [], 2 * len(request) + _ADDED
    for part in _compiled(source).generate(variables):
        parts.append(part)
        if (room := room - len(part)) < 0:
            raise MemoryError
    return "".join(parts) or _refuse("it gave no text")


def _serve(seconds: int) -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    for request in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, seconds)  # processor time, so that a busy machine does not count
        try:
            answer = [_render(request), None]
        except MemoryError:
            answer = [None, "it grew too large"]
        except Exception as error:  # a template can fail in any way that Python can
            answer = [None, (str(error).strip() or type(error).__name__)[:300]]
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
