"""How the diagram of a walk spells its tokens and figures."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from tokenwalk.engine.text.numbers import chance
from tokenwalk.engine.text.tokens import label, running, unfinished
from tokenwalk.engine.text.turns import abridged
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.tree import Tree

REMOVED = "×"  # in the place of the figure of a token that cannot be drawn


@dataclass(frozen=True)
class Lettering:
    """The screen and a picture measure text differently. Widths are in cells of the diagram's grid."""

    width: Callable[[str], int]
    head: Callable[[str, int], str]  # as much of a text's start as fits
    tail: Callable[[str, int], str]  # its end, after an ellipsis if it had to be cut
    notation: str = "percent"
    ascii_only: bool = False

    def cut(self, text: str, room: int) -> str:
        if self.width(text) <= room:
            return text
        return self.head(text, room - 1) + "…" if room > 0 else ""

    def abbreviated(self, text: str, room: int) -> str:
        """The text without as much of its middle as does not fit, cut between words where it can be."""
        if self.width(text) <= room:
            return text
        start = self.head(text, room // 3)
        start = start[: start.rfind(" ") + 1] or start
        return start + self.ending(text[len(start) :], room - self.width(start))

    def ending(self, text: str, room: int) -> str:
        """The text's last words."""
        return re.sub(r"^…\S{0,8} (?=\S)", "… ", self.tail(text, room))

    def prose(self, data: bytes) -> str:
        text = running(data.decode(errors="surrogateescape"), ascii_only=self.ascii_only)
        return text.replace("\n", label(b"\n", ascii_only=self.ascii_only))

    def passage(self, tree: Tree, nodes: Sequence[Node]) -> str:
        """Tokens as running text. A character that is split over tokens goes whole to the token that ends it."""
        if not nodes:
            return ""
        data = unfinished(bytes_before(tree, nodes[0].parent)) + tree.spell(nodes)
        if nodes[-1].children:
            data = data.removesuffix(unfinished(data))
        return self.prose(abridged(tree.vocabulary, data))

    def token(self, before: bytes, piece: bytes) -> str:
        """A token as a word, without its leading space. One that goes on with the word `before` starts with "…"."""
        return _word(before, piece, self.ascii_only)

    def figure(self, logprob: float | None) -> str:
        return _figure(logprob, self.notation)


def bytes_before(tree: Tree, fork: Node | None) -> bytes:
    """The last bytes of the text that ends with this node, enough for one character."""
    data = b""
    while fork and fork.parent and len(data) < 4:
        data, fork = tree.pieces[fork.token] + data, fork.parent
        if data[-1:].isascii() and data:
            return data[-1:]
    return data[-4:]


@lru_cache(maxsize=4096)
def _word(before: bytes, piece: bytes, ascii_only: bool) -> str:
    if started := unfinished(before):
        piece = started + piece
    elif piece.startswith(b" ") and piece[1:2].strip():
        starts_a_word = before[-1:].strip() and piece[1:].decode(errors="ignore")[:1].isalnum()
        piece = piece[1:] if starts_a_word else piece  # elsewhere the space is what tells it from another token
    elif before[-1:].strip() and _is_letter(piece.decode(errors="ignore")[:1]):
        return "…" + label(piece, ascii_only=ascii_only)
    return label(piece, ascii_only=ascii_only)


def _is_letter(character: str) -> bool:
    """Whether it is a letter or digit of a script that puts spaces between words."""
    return character.isalnum() and unicodedata.east_asian_width(character) not in "WF"


@lru_cache(maxsize=4096)
def _figure(logprob: float | None, notation: str) -> str:
    if logprob is None:
        return ""
    if logprob == -math.inf:
        return REMOVED
    if notation != "percent":
        return chance(logprob, notation)
    share = math.exp(logprob)
    if share < 0.0095:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"
