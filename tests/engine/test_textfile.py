import io

import pytest

from tokenwalk.engine.text.files import MB, as_prompt, decode, read_stream
from tokenwalk.models.errors import InputError


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff"), ("cp1252", "")],
)
@pytest.mark.parametrize("text", ["It’s café", "€", "€5 — $$$###", "\x1b[0m é", "+/v8 é", "a" * 5000 + "é"], ids=len)
def test_text_is_read_as_people_save_it(encoding, mark, text):
    warnings = []
    assert decode((mark + text).encode(encoding), "a.txt", warnings.append) == text
    assert len(warnings) == (encoding == "cp1252")


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0", "hi".encode("utf-16-le"), "hi".encode("utf-32"), b"\x81\x8d"]
)
def test_what_is_not_text_is_refused(data):
    with pytest.raises(InputError, match=r"a\.txt is not text"):
        decode(data, "a.txt", pytest.fail)


def test_line_ends_become_lf_and_only_one_final_one_is_dropped():
    assert as_prompt("a\r\nb\rc\u00a0 \r\n\r\n") == "a\nb\nc\u00a0 \n"


def test_a_stream_is_not_read_past_the_limit():
    stream = io.BytesIO(b"x" * 3 * MB)
    with pytest.raises(InputError, match="stdin is over the limit of 1 MB"):
        read_stream(stream, "stdin", MB)
    assert stream.tell() == MB + 1
