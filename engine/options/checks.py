"""The options that give checks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tokenwalk.engine import limits
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.inputs.sources import Schema, Warn, read_pattern, read_schema
from tokenwalk.engine.inputs.values import several
from tokenwalk.engine.options.sampler import WalkOptions
from tokenwalk.engine.runner.keywords import option
from tokenwalk.models.errors import Option

Pattern = str | re.Pattern[str]


@dataclass(frozen=True, kw_only=True)
class CheckOptions(WalkOptions):
    """A walk must pass every check that is given."""

    max_tokens: int | None = option(
        None,
        f"the length of each walk (default {limits.DEFAULT_LENGTH}; in a chat, to the end of the turn)",
        limits.LENGTH,
        label="tokens",
    )
    match: Pattern | Sequence[Pattern] | None = option((), "a walk must hold this", placeholder="REGEX", kind="other")
    not_match: Pattern | Sequence[Pattern] | None = option((), "and must not this", placeholder="REGEX", kind="other")
    match_json: bool = option(False, "a walk must be JSON")
    match_schema: Schema | Sequence[Schema] | None = option(
        (), "a walk must be JSON that fits this schema", placeholder="FILE", kind="other"
    )

    def checks(self, warn: Warn) -> tuple[Check, ...]:
        found = [
            *(Check("match", read_pattern(each, Option("match"))) for each in several(self.match)),
            *(Check("not-match", read_pattern(each, Option("not_match"))) for each in several(self.not_match)),
            *([Check("match-json")] if self.match_json else []),
            *(Check("match-schema", read_schema(each, warn)) for each in several(self.match_schema)),
        ]
        return tuple(Judge(found).checks)


CHECK_OPTIONS = (Option("match"), ", ", Option("not_match"), ", ", Option("match_json"), " or ", Option("match_schema"))
