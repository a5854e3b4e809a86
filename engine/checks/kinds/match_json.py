"""The check that the reply is JSON."""

from tokenwalk.engine.checks.fields import unreadable
from tokenwalk.engine.checks.reply import Reply
from tokenwalk.engine.checks.rule import PASSED, UNDECIDED, Rule, Verdict, failed


class MatchJson(Rule):
    kind, title, placeholder = "match-json", "the JSON check", ""
    help = "a walk must be JSON"

    def judge(self, reply: Reply) -> Verdict:
        for document in reply.documents:
            if document.fault:
                return unreadable(document)
        return PASSED if reply.ended else UNDECIDED

    def opposite_failure(self, reply: Reply) -> Verdict:
        return failed("is JSON", reply.text)

    @classmethod
    def typed(cls, text: str) -> str:
        return "json"
