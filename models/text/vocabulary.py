"""A model's tokens: their bytes, and the way from text to ids."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.text.chat import END_THINK, THINK, Chat, Message, Template
from tokenwalk.models.text.rendering import rendered

Ids = tuple[int, ...]

LONGEST_BLANK = 100_000  # characters; tiktoken's pattern overflows its stack on much longer runs
_DOCUMENT_ENDS = ("<|endoftext|>", "<|end_of_text|>")
_MASK, _SPARE = "\U000f0000", "\U000f0001"  # private-use characters; the two together stand for the first itself


class Encoder(Protocol):
    def __call__(self, text: str, *, special: bool, opening: bool) -> Sequence[int]:
        """Ids for `text`, without a beginning-of-text token. `opening` is false where it continues other text."""
        ...


def _digest(pieces: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\xff\x00\xff".join(pieces)).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    pieces: Sequence[bytes]  # by id
    encoder: Encoder
    end: int  # the end-of-text token
    other_ends: frozenset[int] = frozenset()  # such as a chat model's end of turn
    beginning: int | None = None  # set only where the tokenizer opens every text with it
    specials: Mapping[str, int] = field(default_factory=dict)
    chat_template: Template | None = None
    example: str = "Once upon a"  # a prompt to start from
    former: Mapping[int, bytes] = field(default_factory=dict)  # pieces that release 0.1.0 spelled wrongly, as it did
    caveat: str = ""  # a sentence on why its ids may not be the model's own

    def __len__(self) -> int:
        return len(self.pieces)

    @cached_property
    def digest(self) -> str:
        """Equal for two vocabularies in which every id means the same bytes."""
        return _digest(self.pieces)

    def owns(self, digest: str, pieces: Mapping[int, bytes]) -> bool:
        """Whether tokens that were saved with this digest and these pieces are this vocabulary's."""
        if digest != self.digest and digest != _digest(self.former.get(*pair) for pair in enumerate(self.pieces)):
            return False
        return all(
            token < len(self) and piece in (self.pieces[token], self.former.get(token))
            for token, piece in pieces.items()
        )

    @cached_property
    def ends(self) -> frozenset[int]:
        return self.other_ends | {self.end}

    @cached_property
    def document_end(self) -> int:
        """The token that separates documents. A chat model's end-of-text is often its end of turn instead."""
        return next((self.specials[name] for name in _DOCUMENT_ENDS if name in self.specials), self.end)

    @property
    def start(self) -> int:
        """The token that an empty prompt starts from."""
        return self.document_end if self.beginning is None else self.beginning

    def spell(self, ids: Iterable[int]) -> bytes:
        return b"".join(self.pieces[token] for token in ids)

    def encode(self, text: str, *, special: bool = False) -> Ids:
        """Ids for text that continues other text."""
        return self._encode(text, special=special, opening=False)

    def encode_opening(self, text: str, *, special: bool = False) -> Ids:
        """Ids for the start of a text, after the beginning-of-text token if the tokenizer adds one."""
        ids = self._encode(text, special=special, opening=True)
        return ids if self.beginning is None or ids[:1] == (self.beginning,) else (self.beginning, *ids)

    def encode_after(self, before: Ids, text: str, *, special: bool = False) -> Ids:
        """Ids for text that follows `before`. After nothing but the start token, it opens a text."""
        return self._encode(text, special=special, opening=before in ((), (self.start,)))

    def as_written(self, text: str, pieces: Iterable[bytes]) -> list[bytes]:
        """The pieces of `text`, without the spaces that a SentencePiece tokenizer put before it or a part of it."""
        data, at, written = text.encode(), 0, list(pieces)
        for index, piece in enumerate(written):
            if not data.startswith(piece, at):
                if not (piece.startswith(b" ") and data.startswith(piece[1:], at)):
                    break  # the tokenizer has normalised the text
                written[index] = piece[1:]
            at += len(written[index])
        return written

    def encode_chat(self, chat: Chat | str, *, special: bool = False) -> Ids:
        """Ids for a conversation, or for one user's turn. A last reply is left open, as if it were being drawn."""
        if isinstance(chat, Chat) and chat.refusal:
            raise InputError(chat.refusal)
        if self.chat_template is None:
            raise InputError(Option("chat"), " needs a model with a chat template, and this one has none")
        chat = Chat.of(("user", chat)) if isinstance(chat, str) else chat
        for message in chat.messages:
            self.encode(message["content"])  # so that a fault is placed in the user's text, not in the template's
        if not special:
            documents = {key: self.masked(value) for key, value in chat.variables.items() if key == "documents"}
            messages, tools = tuple(map(self._masked_turn, chat.messages)), self.masked(chat.tools)
            chat = replace(chat, messages=messages, tools=tools, variables={**chat.variables, **documents})
        return self.encode_marked(rendered(self.chat_template, chat), opening=True)

    def _masked_turn(self, turn: Message) -> Message:
        """The tags around a reply's thoughts are the model's own, and templates look for them."""
        masked: dict[str, Any] = self.masked(turn)
        for tag in (THINK, END_THINK) if turn["role"] == "assistant" else ():
            masked["content"] = masked["content"].replace(self.masked(tag), tag)
        return masked

    def masked(self, value: Any) -> Any:
        """A text, or the texts within a message, such that `encode_marked` reads no special token in them."""
        if isinstance(value, str):
            text = value.replace(_MASK, _MASK + _SPARE)
            return self._special_names.sub(lambda match: _MASK.join(match[0]), text)
        if isinstance(value, Mapping):
            return {self.masked(key): self.masked(item) for key, item in value.items()}
        return [self.masked(item) for item in value] if isinstance(value, list | tuple) else value

    def encode_marked(self, text: str, *, opening: bool) -> Ids:
        """Ids for what a template wrote. Its special tokens are special, and those that were `masked` are not."""
        if _MASK not in text:
            return self._encode(text, special=True, opening=opening)
        # Some tokenizers treat what follows a special token as the opening of a text.
        probe = self._encode(next(iter(self.specials), "") + "a", special=True, opening=True)
        reopens = probe[1:] == self._encode("a", special=False, opening=True)
        ids: list[int] = []
        for index, part in enumerate(self._special_names.split(text)):
            if part in self.specials:
                ids.append(self.specials[part])
            else:
                plain = re.sub(f"{_MASK}({_SPARE})?", lambda match: _MASK if match[1] else "", part)
                ids += self._encode(plain, special=False, opening=reopens if index else opening)
        return tuple(ids)

    @cached_property
    def _special_names(self) -> re.Pattern[str]:
        names = sorted(self.specials, key=len, reverse=True)
        return re.compile("(" + ("|".join(map(re.escape, names)) or "(?!)") + ")")

    def check(self, ids: Iterable[int], option: Option) -> None:
        for token in ids:
            if not 0 <= token < len(self):
                raise InputError(option, f": id {token} is not in the vocabulary, whose ids are 0 to {len(self) - 1}")

    def _encode(self, text: str, *, special: bool, opening: bool) -> Ids:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"the text has a byte that is not UTF-8, at character {error.start + 1}") from None
        if any(len(run) > LONGEST_BLANK for run in re.findall(r"\s{100,}", text)):
            raise InputError(
                f"the text has more than {LONGEST_BLANK:,} blank characters in a row, too many to tokenise"
            )
        return tuple(self.encoder(text, special=special, opening=opening)) if text else ()
