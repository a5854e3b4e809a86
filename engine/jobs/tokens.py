"""`tokens`: a text's tokens."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokenwalk.engine.options.prompt import PromptOptions, text_argument
from tokenwalk.engine.results.report import Line, Section, Table
from tokenwalk.engine.results.result import Result, Token, flat, token
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.engine.text.numbers import counted


@dataclass(frozen=True, kw_only=True)
class PlacedToken(Token):
    offset: int


@dataclass(frozen=True, kw_only=True)
class Tokens(Result):
    """A text's tokens."""

    tokens: tuple[PlacedToken, ...]

    def rows(self) -> list[dict[str, Any]]:
        """One row for each token."""
        return flat(self.tokens)

    def report(self) -> Iterator[Section]:
        lines = [Line((str(each.offset), str(each.id), each.bytes, each.bytes.hex(" "))) for each in self.tokens]
        yield Table((">offset", ">id", "token", "bytes"), lines)
        yield counted(len(self.tokens), "token")


@dataclass(frozen=True)
class TokensJob(Job[Tokens], PromptOptions):
    """Split a text into tokens."""

    text: str | None = text_argument()

    def run(self, handle: Handle) -> Run[Tokens]:
        prompt, vocabulary = self.prompt_of(self.text, handle.warn), handle.vocabulary()
        yield Progress("Tokenising")
        ids = prompt.tokens(vocabulary)
        places = zip(ids, prompt.offsets(vocabulary, ids), strict=True)
        return Tokens(tokens=tuple(PlacedToken(**token(vocabulary, id), offset=offset) for id, offset in places))


JOB = TokensJob
