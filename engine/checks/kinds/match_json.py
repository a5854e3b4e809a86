"""The check that the reply is JSON."""

import json
import re
from typing import NoReturn

from tokenwalk.engine.checks.reply import Reply
from tokenwalk.engine.checks.rule import PASSED, UNDECIDED, Rule, Verdict, failed

_JSON_STUB = re.compile(r"[\w.+\\-]{0,6}\s*")  # what may be the start of a literal, a number or an escape


class MatchJson(Rule):
    kind, title, placeholder = "match-json", "the JSON check", ""
    help = "a walk must be JSON"

    def judge(self, reply: Reply) -> Verdict:
        answer = reply.opening + reply.text
        if not reply.ended:
            return UNDECIDED if reply.tools or "<" in answer or _may_become_json(answer) else failed("not JSON", answer)
        try:
            for text in reply.calls or [answer]:
                json.loads(text, parse_constant=refuse)
        except (ValueError, RecursionError):
            return failed("not JSON", answer)
        return PASSED

    @classmethod
    def typed(cls, text: str) -> str:
        return "json"


def _may_become_json(text: str) -> bool:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated") or bool(_JSON_STUB.fullmatch(text, error.pos))
    except (ValueError, RecursionError):
        return False
    return True


def refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
