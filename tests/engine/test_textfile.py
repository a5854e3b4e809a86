import io

import pytest

from tokenwalk.engine.inputs.files import MB, as_prompt, decode, read_stream
from tokenwalk.models.errors import InputError


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff"), ("utf-32-le", "\ufeff")],
)
@pytest.mark.parametrize(
    "text", ["", "It’s café", "€", "\x1b[0m é \x1b[1m", "+/v8 a", "GIF89a is", "a" * 300_000 + "é"], ids=len
)
def test_unicode_is_read_without_a_word(encoding, mark, text):
    assert decode((mark + text).encode(encoding), "a.txt", pytest.fail) == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("Windows-1252", "item,sentence\n1,The café wasn’t open.\n"),
        ("Windows-1251", "item,sentence\n1,Кошка спит на окне.\n2,Собака лает во дворе.\n"),
        ("Windows-1250", "item;sentence\n1;Příliš žluťoučký kůň úpěl.\n2;Děti šly ven.\n"),
    ],
)
def test_another_encoding_is_guessed_and_the_guess_is_named(encoding, text):
    warnings = []
    assert decode(text.encode(encoding), "a.csv", warnings.append) == text
    assert len(warnings) == 1
    assert f"a.csv is not UTF-8, so it was read as {encoding};" in warnings[0]


def test_a_named_encoding_settles_it():
    assert decode("Grüße".encode("mac_roman"), "a.txt", pytest.fail, "mac-roman") == "Grüße"
    assert decode("\ufeffé".encode(), "a.txt", pytest.fail, "utf-8") == "é"
    with pytest.raises(InputError, match="byte 4 is not utf-8"):
        decode("café!".encode("cp1252"), "a.txt", pytest.fail, "utf-8")


@pytest.mark.parametrize("encoding", ["klingon", "base64", "", "a\0"])
def test_what_is_no_encoding_is_refused(encoding):
    with pytest.raises(InputError, match="encoding must be one such as"):
        decode(b"text", "a.txt", pytest.fail, encoding)


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n\0\0", "hi".encode("utf-16-le")])
def test_what_is_not_text_is_refused(data):
    with pytest.raises(InputError, match=r"a\.txt is not text"):
        decode(data, "a.txt", pytest.fail)


def test_line_ends_become_lf_and_all_final_ones_are_dropped():
    assert as_prompt("a\r\nb\rc\u00a0 \r\n\r\n\n") == "a\nb\nc\u00a0 "


def test_a_stream_is_not_read_past_the_limit():
    stream = io.BytesIO(b"x" * 3 * MB)
    with pytest.raises(InputError, match="stdin is over the limit of 1 MB"):
        read_stream(stream, "stdin", MB)
    assert stream.tell() == MB + 1


def test_two_guesses_that_tie_are_refused_unless_they_give_one_text():
    text = "Déjà vu – “encore”\nline two"
    with pytest.raises(InputError, match=r"as likely to be Windows-125. as Windows-125.; .* give encoding"):
        decode(text.encode("cp1252"), "a.txt", pytest.fail)
    assert decode(text.encode("cp1252"), "a.txt", pytest.fail, "cp1252") == text
    assert decode("café".encode("cp1252"), "a.txt", lambda _: None) == "café"  # the same in Windows-1250
