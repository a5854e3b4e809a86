"""A prompt as the user gave it, before a vocabulary has turned it into ids."""

from dataclasses import dataclass, replace

from tokenwalk.engine.text.tokens import offsets
from tokenwalk.models.errors import Option
from tokenwalk.models.text.chat import Chat
from tokenwalk.models.text.vocabulary import Ids, Vocabulary


@dataclass(frozen=True)
class Prompt:
    text: str = ""
    ids: Ids | None = None  # given in place of a text
    special: bool = False
    chat: bool = False
    bos: bool = False
    system: str | None = None
    messages: Chat | None = None  # the conversation that the text, if there is one, is added to

    def of(self, text: str) -> "Prompt":
        """Another text, to be read in the same way."""
        return replace(self, text=text, ids=None)

    def with_system(self, system: str) -> "Prompt":
        """The same conversation with this system turn in place of its own, or with none if that is empty."""
        chat = self.messages
        if chat and chat.messages[0]["role"] == "system":
            chat = replace(chat, messages=chat.messages[1:])
        return replace(self, chat=True, system=system or None, messages=chat)

    def with_question(self, text: str) -> "Prompt":
        """The same conversation with this text as the user's last turn."""
        turns = list(self.messages.messages) if self.messages else []
        last = max((at for at, turn in enumerate(turns) if turn["role"] == "user"), default=None)
        if self.messages is None or last is None:
            return self.of(text)
        turns[last] = {**turns[last], "content": text}
        return replace(self, messages=replace(self.messages, messages=tuple(turns)))

    def tokens(self, vocabulary: Vocabulary, *, continuing: bool = False, after: Ids | None = None) -> Ids:
        if self.ids is not None:
            vocabulary.check(self.ids, Option("ids"))
            ids = self.ids
        elif after is not None:
            ids = vocabulary.encode_after(after, self.text, special=self.special)
        elif continuing:
            ids = vocabulary.encode(self.text, special=self.special)
        elif self.chat:
            ids = vocabulary.encode_chat(self.conversation(), special=self.special)
        else:
            ids = vocabulary.encode_opening(self.text, special=self.special)
        return (
            (vocabulary.start, *ids)
            if self.bos and not continuing and after is None and ids[:1] != (vocabulary.start,)
            else ids
        )

    def conversation(self) -> Chat:
        chat = self.messages or Chat(())
        turns = list(chat.messages)
        if chat.open:
            turns[-1] = {**turns[-1], "content": turns[-1]["content"] + self.text}
        elif self.text or not turns:
            turns.append({"role": "user", "content": self.text})
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        return replace(chat, messages=(*system, *turns))

    def context(self, vocabulary: Vocabulary) -> Ids:
        """The tokens to predict from, of which there must be one."""
        return self.tokens(vocabulary) or (vocabulary.start,)

    def pieces(self, vocabulary: Vocabulary, ids: Ids) -> list[bytes]:
        """The bytes of `ids`, which start with this prompt's. A first token that the user did not write has none."""
        pieces = [vocabulary.pieces[token] for token in ids]
        if ids[:1] == (vocabulary.start,):
            written = self.ids[0] == ids[0] if self.ids else self.text.encode().startswith(pieces[0])
            pieces[0] = pieces[0] if written or (self.chat and not self.bos) else b""
        return pieces if self.ids is not None or self.chat else vocabulary.as_written(self.text, pieces)

    def offsets(self, vocabulary: Vocabulary, ids: Ids) -> list[int]:
        return offsets(self.pieces(vocabulary, ids))
