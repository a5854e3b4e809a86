"""A reply, read once into its parts for all checks."""

import re
from typing import NamedTuple

from tokenwalk.models.text.chat import END_THINK, THINK

_TOOL_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.S)


class Reply(NamedTuple):
    text: str = ""  # what the model wrote after its thoughts
    ended: bool = True
    opening: str = ""  # the start of its JSON or call, if the prompt holds that
    tools: bool = False  # whether a call may follow other text

    @property
    def calls(self) -> list[str]:
        return _TOOL_CALL.findall(self.opening + self.text)


def read_reply(text: str, prefill: str, *, ended: bool, tools: bool) -> Reply | None:
    """None if the reply is still among its thoughts. `prefill` is the start of it that the prompt holds."""
    whole = (prefill + text).lstrip()
    if not ended and THINK.startswith(whole):
        return None
    if whole.startswith(THINK):
        if END_THINK not in whole:
            return None
        prefill = prefill.partition(END_THINK)[2].lstrip()
        text = whole.partition(END_THINK)[2].lstrip().removeprefix(prefill)
    opening = prefill if prefill.lstrip()[:1] in ("{", "[") or "<tool_call>" in prefill else ""
    return Reply(text, ended, opening, tools)
