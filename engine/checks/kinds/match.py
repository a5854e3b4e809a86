"""The check that a regular expression is found in the reply."""

import re
from pathlib import Path

from tokenwalk.engine.checks.patterns import compiled, denied_by, is_found, safe_length
from tokenwalk.engine.checks.reply import Reply
from tokenwalk.engine.checks.rule import EXCERPT, PASSED, UNDECIDED, Fill, Rule, Verdict, failed, shortened
from tokenwalk.engine.inputs.sources import Warn, read_pattern
from tokenwalk.models.errors import Option


class Match(Rule):
    kind, title, placeholder = "match", "the pattern", "REGEX"
    help, opposite_help = "a walk must hold this", "and must not this"

    def judge(self, reply: Reply) -> Verdict:
        found = compiled(self.text).search(reply.text) is not None if reply.ended else is_found(self.text, reply.text)
        if found is None:
            return UNDECIDED
        return PASSED if found else self._failure(reply)

    def _failure(self, reply: Reply) -> Verdict:
        """The excerpt is what a pattern of the form "without X" found, or else the end, where an answer is."""
        if (bare := reply.text.strip()) != reply.text and compiled(self.text).search(bare):
            return self._failure_by_space(reply.text)
        denied = denied_by(self.text)
        match = compiled(denied).search(reply.text) if denied else None
        is_anchored = re.match(r"(\(\?\w+\))?(\^|\\A)", self.text)
        place = match.end() if match else 0 if is_anchored else len(reply.text)
        if whole := re.fullmatch(r"\\A\\s\*([^|]*)\\s\*\\Z", self.text):
            return failed(f"is not {shortened(readable(whole[1]))}", reply.text)
        return failed(f"does not match {shortened(readable(self.text))}", reply.text, place)

    def _failure_by_space(self, text: str) -> Verdict:
        """The excerpt keeps the space, which is all that is wrong."""
        pattern = shortened(readable(self.text))
        if compiled(self.text).search(text.rstrip()):
            return Verdict(False, (f"space after {pattern}",), text[-EXCERPT:])
        return Verdict(False, (f"space before {pattern}",), text[:EXCERPT])

    def opposite_failure(self, reply: Reply) -> Verdict:
        match = compiled(self.text).search(reply.text)
        return failed(f"matches {shortened(readable(self.text))}", reply.text, *(match.span() if match else ()))

    def may_run_away(self, reply: Reply) -> bool:
        return len(reply.text) >= safe_length(self.text)

    @classmethod
    def read(cls, value: object, name: Option, folder: Path, warn: Warn) -> str:
        return read_pattern(value, name)

    @classmethod
    def filled(cls, text: str, fill: Fill) -> str:
        return fill(text, re.escape)

    @classmethod
    def typed(cls, text: str) -> str:
        return text


def readable(pattern: str) -> str:
    """Without the backslashes that `re.escape` puts before characters that need none."""
    return re.sub(r"\\(.)", lambda escape: escape[1] if escape[1] in " -#&~" else escape[0], pattern)
