import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from tokenwalk.engine.text.tokens import label, offsets, running, texts, token_text, unfinished


def is_harmless(text):
    return all(unicodedata.category(character)[0] not in "CZ" or character in " \n" for character in text)


@pytest.mark.parametrize("ascii_only", [False, True])
def test_every_gpt2_token_is_safe_visible_and_distinct(gpt2, ascii_only):
    labels = [label(piece, ascii_only=ascii_only) for piece in gpt2.vocabulary.pieces]
    assert len(set(labels)) == 50_257
    characters = set("".join(labels))
    assert is_harmless(characters) and not characters & {" ", "\n"}
    assert [character for character in characters if cell_len(character) == 0] == []
    assert all(map(str.isascii, characters)) == ascii_only


def test_every_gpt2_token_has_its_own_text_in_json(gpt2):
    assert len(set(map(token_text, gpt2.vocabulary.pieces))) == 50_257


@pytest.mark.parametrize(
    ("piece", "rich", "plain"),
    [
        (b" time", "·time", "_time"),
        (b"\n", "↵", "\\n"),
        (b"\\n", "\\\\n", "\\\\n"),
        (b"_", "_", "\\_"),
        ("·".encode(), "\\u00b7", "\\u00b7"),
        (b"\x1b", "\\x1b", "\\x1b"),
        (b"\xe2\x80", "\\xe2\\x80", "\\xe2\\x80"),
        ("\u202e".encode(), "\\u202e", "\\u202e"),
        (b"[/", "[/", "[/"),
        (b"", "\\0", "\\0"),
    ],
)
def test_what_would_hide_is_spelled_out(piece, rich, plain):
    assert (label(piece), label(piece, ascii_only=True)) == (rich, plain)


@given(st.text())
def test_running_text_cannot_act_on_a_terminal(text):
    assert is_harmless(running(text))
    assert running(text, ascii_only=True).isascii()


def test_a_split_character_shows_once_and_its_tokens_share_an_offset():
    pieces = [b"It", b"\xe2\x80", b"\x99", b"s"]
    assert texts(pieces) == ["It", "", "’", "s"]
    assert offsets(pieces) == [0, 2, 2, 3]
    assert unfinished(b"It\xf0\x9f\x99") == b"\xf0\x9f\x99"


@given(st.text(min_size=1), st.sets(st.integers(1, 40)))
def test_an_offset_is_that_of_the_character_that_holds_the_first_byte(text, cuts):
    data = text.encode()
    starts = [0, *sorted(cut for cut in cuts if cut < len(data))]
    pieces = [data[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    owners = [index for index, character in enumerate(text) for _ in character.encode()]
    assert offsets(pieces) == [owners[start] for start in starts]
    assert "".join(texts(pieces)) == text
