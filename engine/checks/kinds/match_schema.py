"""The check that the reply is JSON that fits a schema."""

import re
from functools import cached_property
from pathlib import Path

from tokenwalk.engine.checks.calls import JsonPart, as_bare_call
from tokenwalk.engine.checks.fields import failure, unreadable, with_texts
from tokenwalk.engine.checks.json_prefix import in_json_string
from tokenwalk.engine.checks.reply import Reply
from tokenwalk.engine.checks.rule import PASSED, UNDECIDED, Fill, Rule, Verdict
from tokenwalk.engine.checks.schemas import schema_of
from tokenwalk.engine.inputs.sources import Warn, read_schema
from tokenwalk.models.errors import Option

_UNBOUNDED = re.compile(r'"(?:\$\w*[rR]ef|pattern\w*)"|\\u00[2-7]')  # references, patterns, or either in escapes


class MatchSchema(Rule):
    kind, title, placeholder = "match-schema", "the schema", "FILE"
    help = "a walk must be JSON that fits this schema"

    def judge(self, reply: Reply) -> Verdict:
        for document in reply.documents:
            misfit = self._misfit(document, is_call=bool(reply.calls))
            if misfit and not reply.calls and '"arguments"' in self.text and (call := as_bare_call(document)):
                misfit = self._misfit(call, is_call=True)
            if misfit:
                return misfit
        return PASSED if reply.ended else UNDECIDED

    def _misfit(self, document: JsonPart, *, is_call: bool) -> Verdict | None:
        if document.fault:
            return unreadable(document)
        schema = schema_of(self.text)
        faults = schema.faults(document.value)
        if faults and document.untyped:
            document = with_texts(document, faults)
            faults = schema.faults(document.value)
        return failure(document, faults, is_call=is_call) if faults or document.repeated is not None else None

    def validate(self) -> None:
        schema_of(self.text)

    def may_run_away(self, reply: Reply) -> bool:
        return self._is_unbounded

    @cached_property
    def _is_unbounded(self) -> bool:
        return bool(_UNBOUNDED.search(self.text))

    @classmethod
    def read(cls, value: object, name: Option, folder: Path, warn: Warn) -> str:
        is_path = isinstance(value, str) and not value.lstrip().startswith("{")
        return read_schema(folder / Path(str(value)).expanduser() if is_path else value, warn)

    @classmethod
    def filled(cls, text: str, fill: Fill) -> str:
        return fill(text, in_json_string)

    @classmethod
    def typed(cls, text: str) -> str:
        return "@" + " ".join(text.split()).replace(" && ", r" \u0026& ")  # the app puts && between checks
