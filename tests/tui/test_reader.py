"""What the terminal's bytes mean, however they are cut up and whatever silences come between them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from textual import events

from tests.support.terminal import DOWN, pasted
from tokenwalk.engine.inputs.files import LONGEST_TEXT
from tokenwalk.tui.terminal.reader import KeyReader

SILENCE = None
START, END = "\x1b[200~", "\x1b[201~"
MEANINGS = {
    "a": ["a"],
    "é": ["é"],
    "\r": ["enter"],
    "\x03": ["ctrl+c"],
    DOWN: ["down"],
    "\x1bOA": ["up"],
    "\x1b[1;5D": ["ctrl+left"],
    "\x1b[6~": ["pagedown"],
    "\x1bq": ["escape", "q"],
    "\x1b]q": ["escape", "]", "q"],
    "\x1bPq": ["escape", "P", "q"],
    "\x1b[<0;3;4M": [(2, 3)],
    pasted("q\r\x1b[31m🙂"): [["q\r\x1b[31m🙂"]],
    "\x1b[99;99d": [],
    "\x1b[M !!": [],
    "\x1b]11;rgb:1b1b/2b2b/3434\x07": [],
    "\x1b]10;rgb:ffff/ffff/ffff\x1b\\": [],
    "\x1b]52;c;cXFx\x07": [],
    "\x1b]ltitle\x1b\\": [],
    "\x1bP>|tmux 3.3a\x1b\\": [],
    "\x1bP1$r0;1m\x1b\\": [],
    "\x1bP1+r544e=787465726d\x1b\\": [],
    "\x1b_Gi=1;OK\x1b\\": [],
}


def read(*pieces):
    """A key as its name or character, a paste as a list of its text, and a click as its place."""
    reader, found = KeyReader(), []
    for piece in pieces:
        if piece is SILENCE:
            assert reader.patience is not None
        data = piece.encode() if isinstance(piece, str) else piece
        for message in reader.give_up() if piece is SILENCE else reader.feed(data):
            if isinstance(message, events.Key):
                found.append(message.character if message.is_printable else message.key)
            else:
                found.append([message.text] if isinstance(message, events.Paste) else (message.x, message.y))
    assert reader.patience is None
    return found


@pytest.mark.parametrize("sent", MEANINGS, ids=ascii)
def test_input_means_the_same_whole_and_byte_by_byte(sent):
    assert read(sent + "z") == read(*(bytes([byte]) for byte in sent.encode()), "z") == [*MEANINGS[sent], "z"]


@given(st.lists(st.sampled_from(list(MEANINGS))), st.sets(st.integers(1, 120)))
def test_any_input_means_the_same_wherever_it_is_cut(sent, cuts):
    data = "".join(sent).encode()
    starts = [0, *sorted(cut for cut in cuts if cut < len(data))]
    pieces = [data[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    assert read(*pieces) == [meaning for each in sent for meaning in MEANINGS[each]]


@pytest.mark.parametrize(
    ("pieces", "meant"),
    [
        pytest.param([b"a\xffb"], ["a", "\ufffd", "b"], id="a byte that is not text"),
        pytest.param(["\x1b", SILENCE, "["], ["escape", "["], id="Esc, then a key"),
        pytest.param(["\x1b]", SILENCE], ["escape", "]"], id="Esc with a key"),
        pytest.param(["\x1b", SILENCE, "[B"], ["escape", "down"], id="the late rest of an arrow"),
        pytest.param(["\x1b[1;", SILENCE, "a"], ["a"], id="half a code"),
        pytest.param(["\x1b]11;rgb:1b", SILENCE, "a"], ["a"], id="half a reply"),
        pytest.param(["\x1b]11;rgb:1b" + DOWN], ["down"], id="a reply that a key cuts off"),
        pytest.param([START + "one", SILENCE, "q"], [["one"], "q"], id="a paste without an end"),
        pytest.param([START + "one", "\x03"], [["one"], "ctrl+c"], id="Ctrl+C ends it at once"),
        pytest.param([START + "one", SILENCE, "q\r" + END], [["one"], ["q\r"]], id="its late end"),
        pytest.param([START + "a", SILENCE, "q" * 30, SILENCE], [["a"], ["q" * 30]], id="its late middle"),
        pytest.param([START + "one\x1b[2", SILENCE, "01~q"], [["one"], "q"], id="its end marker in halves"),
        pytest.param([START + "one", SILENCE, pasted("two")], [["one"], ["two"]], id="another paste after it"),
    ],
)
def test_what_is_left_unfinished_is_never_run_as_stray_keys(pieces, meant):
    assert read(*pieces) == meant


def test_over_ssh_a_lone_escape_waits_longer_than_a_lost_packet_takes():
    near, far = KeyReader(), KeyReader(remote=True)
    assert [*near.feed(b"\x1b"), *far.feed(b"\x1b")] == []
    assert near.patience <= 0.05 and 0.3 < far.patience < 1


def test_a_paste_is_handed_on_as_soon_as_it_passes_the_limit_and_its_rest_is_dropped():
    reader = KeyReader()
    assert list(reader.feed(START.encode() + b"q" * LONGEST_TEXT)) == []
    assert [len(message.text) for message in reader.feed(b"q")] == [LONGEST_TEXT + 1]
    assert [message.key for message in reader.feed(b"qqq" + END.encode() + b"z")] == ["z"]
