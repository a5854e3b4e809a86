"""A model's chat template, run in Jinja's sandbox."""

import json
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from tokenwalk.models.errors import TokenwalkError, reason

if TYPE_CHECKING:
    from jinja2 import Environment
    from jinja2.nodes import Node
    from jinja2.parser import Parser


def chat_template(source: str, tokens: Mapping[str, str]) -> Callable[[str], str]:
    """The function that wraps text as a user's turn. `tokens` gives `bos_token` and its like."""

    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    def render(text: str) -> str:
        try:
            turn = (
                _sandbox()
                .from_string(source)
                .render(
                    messages=[{"role": "user", "content": text}],
                    add_generation_prompt=True,
                    tools=None,
                    documents=None,
                    raise_exception=refuse,
                    strftime_now=lambda layout: datetime.now().strftime(layout),
                    **tokens,
                )
            )
            return turn or refuse("it gave no text")
        except Exception as error:  # a template can fail in any way that Python can
            raise TokenwalkError(f"the model's chat template failed: {reason(error)}") from None

    return render


def _sandbox() -> "Environment":
    """The dialect that transformers gives to templates."""
    from jinja2.ext import Extension, loopcontrols
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Generation(Extension):
        """`{% generation %}` marks a reply for training, and changes no text."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: "Parser") -> "list[Node]":
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    sandbox = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, Generation])
    sandbox.filters["tojson"] = partial(json.dumps, ensure_ascii=False)  # Jinja's own escapes for HTML
    return sandbox
