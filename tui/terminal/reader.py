"""Cutting a terminal's input into keys, codes and pastes, however the link has cut it up.

Textual's parser only names each piece. Given the whole stream, it loses an Esc that arrives with the next key, and
turns an unknown code or an escape inside a paste into key presses.
"""

import codecs
import re
import threading
from collections.abc import Iterator

from textual import events
from textual._xterm_parser import XTermParser
from textual.message import Message

from tokenwalk.engine.inputs.files import LONGEST_TEXT

_PASTE, _PASTE_END = "\x1b[200~", "\x1b[201~"
# An old mouse report, a control sequence, a function key, or one of the four Alt chords that terminals edit with.
_CODE = re.compile(r"\x1b(\[M...|\[(?!M)\[?+[0-?]*[ -/]*[@-~]|O[@-~]|[bf\t\x7f])", re.DOTALL)
# How a terminal's answer to a query starts (OSC, DCS, APC), which Esc and then the key ], P or _ does not.
_REPLY = re.compile(r"\x1b(\](\d+[;\x07]|[lL])|P[\d;>]*[!$+|]|_G)")
_REPLY_END = re.compile(r"\x07|\x1b\\|(?=[\0-\x1f])")
_UNFINISHED = re.compile(r"\x1b(\[M.{0,2}|\[\[?[0-?]{0,999}[ -/]{0,9}|O|\]\d{0,9}|P[\d;>]{0,9}|_)?", re.DOTALL)
_LATE_KEY = re.compile(r"\[[\d;]*[A-DFH~]")  # the rest of an arrow or a paging key
_BURST = 16  # characters at once that nobody typed

# Seconds to wait for more. Over SSH, a lost packet takes at least 0.2 s to be sent again.
_LONE_ESCAPE, _REMOTE_ESCAPE, _REST = 0.05, 0.4, 1.0


class Input(events.Event):
    """All that one read brought. Nothing more is read until it is `taken`, so a flood waits in the terminal."""

    def __init__(self, messages: list[Message]) -> None:
        super().__init__()
        self.messages, self.taken = messages, threading.Event()


class KeyReader:
    def __init__(self, *, remote: bool = False) -> None:
        self._escape = _REMOTE_ESCAPE if remote else _LONE_ESCAPE
        self._characters = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""  # what may be the start of a code
        self._within = self._cut_short = ""  # "paste" or "reply"; a silence may also have cut short an "escape"
        self._marker = ""  # the start of its end marker, if a paste was cut short there
        self._paste: list[str] = []
        self._pasted = 0  # characters

    @property
    def patience(self) -> float | None:
        """Seconds of silence after which to `give_up` on what is unfinished."""
        if self._held == "\x1b" and not self._within:
            return self._escape
        return _REST if self._held or self._within else None

    def give_up(self) -> Iterator[Message]:
        held, self._held = self._held, ""
        self._cut_short, self._within = self._within or ("escape" if held == "\x1b" else ""), ""
        if self._cut_short == "paste":
            yield from self._end_paste()
            self._marker = held
        elif self._cut_short != "reply" and len(held) <= 2:  # anything longer was not typed
            for character in held:
                yield from _named(character)

    def feed(self, data: bytes) -> Iterator[Message]:
        text, at = self._resumed(self._characters.decode(data)), 0
        while at < len(text):
            if self._within == "paste":
                end = text.find(_PASTE_END, at)
                cut = end if end >= 0 else _before_marker(text, at)
                yield from self._add_to_paste(text[at:cut])
                at = cut
                if end < 0:
                    break
                yield from self._end_paste()
                self._within, at = "", end + len(_PASTE_END)
            elif self._within == "reply":
                found = _REPLY_END.search(text, at)
                at = found.end() if found else len(text)
                if found is None or text[found.start() :] == "\x1b":
                    break
                self._within = ""
            elif reply := _REPLY.match(text, at):
                self._within, at = "reply", reply.end() - 1
            elif _UNFINISHED.fullmatch(text, at):
                break
            else:
                piece = code[0] if (code := _CODE.match(text, at)) else text[at]
                at += len(piece)
                if piece == _PASTE:
                    self._within, self._pasted = "paste", 0
                else:
                    yield from _named(piece)
        self._held = text[at:]

    def _resumed(self, new: str) -> str:
        """The text to read. What a silence cut short goes on, if this looks like its rest and not like typing."""
        cut_short, self._cut_short = self._cut_short, ""
        if self._within == "paste" and new == "\x03":  # Ctrl+C, on its own
            return _PASTE_END + new
        if cut_short == "escape" and _LATE_KEY.match(new):
            return "\x1b" + new
        if cut_short == "paste" and _PASTE not in new and (_PASTE_END in self._marker + new or len(new) > _BURST):
            self._within = "paste"
            return self._marker + new
        return self._held + new

    def _add_to_paste(self, text: str) -> Iterator[Message]:
        """One that passes the limit is handed on at once, to be refused, and its rest is dropped."""
        if self._pasted <= LONGEST_TEXT:
            self._paste.append(text.replace("\0", ""))
            self._pasted += len(self._paste[-1])
            if self._pasted > LONGEST_TEXT:
                yield from self._end_paste()

    def _end_paste(self) -> Iterator[Message]:
        text, self._paste = "".join(self._paste), []
        if text:
            yield events.Paste(text)


def _before_marker(text: str, at: int) -> int:
    """Where the text ends, but for what may be the start of a paste's end marker."""
    last = text.rfind("\x1b", at)
    return last if last >= 0 and _PASTE_END.startswith(text[last:]) else len(text)


def _named(piece: str) -> Iterator[Message]:
    if piece == "\x1b":
        yield events.Key("escape", piece)
    elif len(piece) <= 32 and not piece.startswith("\x1b[M"):  # beyond that the parser spells a code out as keys
        yield from XTermParser().feed(piece)
