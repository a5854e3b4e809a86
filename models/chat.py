"""A model's chat template, run in Jinja's sandbox."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NoReturn

from tokenwalk.models.errors import TokenwalkError, reason


def chat_template(source: str, tokens: Mapping[str, str]) -> Callable[[str], str]:
    """The function that wraps text as a user's turn. `tokens` gives `bos_token` and its like."""

    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    def render(text: str) -> str:
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        try:
            return sandbox.from_string(source).render(
                messages=[{"role": "user", "content": text}],
                add_generation_prompt=True,
                raise_exception=refuse,
                strftime_now=lambda layout: datetime.now().strftime(layout),
                **tokens,
            )
        except Exception as error:  # a template can fail in any way that Python can
            raise TokenwalkError(f"the model's chat template failed: {reason(error)}") from None

    return render
