"""A prompt as the user gave it, before a vocabulary has turned it into ids."""

from dataclasses import dataclass

from tokenwalk.engine.text.tokens import offsets
from tokenwalk.models.errors import Option
from tokenwalk.models.text.vocabulary import Ids, Vocabulary


@dataclass(frozen=True)
class Prompt:
    text: str = ""
    ids: Ids | None = None  # given in place of a text
    special: bool = False
    chat: bool = False

    def tokens(self, vocabulary: Vocabulary, *, continuing: bool = False) -> Ids:
        if self.ids is not None:
            vocabulary.check(self.ids, Option("ids"))
            return self.ids
        if continuing:
            return vocabulary.encode(self.text, special=self.special)
        encode = vocabulary.encode_chat if self.chat else vocabulary.encode_opening
        return encode(self.text, special=self.special)

    def context(self, vocabulary: Vocabulary) -> Ids:
        """The tokens to predict from, of which there must be one."""
        return self.tokens(vocabulary) or (vocabulary.start,)

    def pieces(self, vocabulary: Vocabulary, ids: Ids) -> list[bytes]:
        """The bytes of `ids`, which start with this prompt's. A first token that the user did not write has none."""
        pieces = [vocabulary.pieces[token] for token in ids]
        if ids[:1] == (vocabulary.start,) and not (self.ids or self.chat or self.text.encode().startswith(pieces[0])):
            pieces[0] = b""
        return pieces

    def offsets(self, vocabulary: Vocabulary, ids: Ids) -> list[int]:
        return offsets(self.pieces(vocabulary, ids))
