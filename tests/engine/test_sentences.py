import pytest

from tokenwalk.engine.text.sentences import line_end, sentence_end


@pytest.mark.parametrize(
    ("before", "marked"),
    [
        ("", " It rained.| Then"),
        ("", " Dr. Smith gave 3.5 mg.| He"),
        ("He met Dr", ". Smith.| He"),
        ("", " J. K. Rowling lives in the U.S. now, e.g. Ohio!| So"),
        ("", ' "Why?" she asked.| "No'),
        ("", ' "Go."| He'),
        ("", " Well... no?!|\nNext"),
        ("", " A heading|\n\nText"),
        ("It ended.", '"\n\nA new one.| And'),
        ("", "雨だ。|そして"),
        ("Steps:\n", "1. See No. 5.| Then"),
        ("", " He said No.| Then"),
        ("", " It was 12.| Then"),
        ("", " Not yet known."),
        ("", " It costs 3."),
    ],
)
def test_a_sentence_ends_where_a_reader_would_say(before, marked):
    assert sentence_end(before, marked.replace("|", "")) == (marked.index("|") if "|" in marked else None)


def test_a_blank_line_is_no_line():
    assert (line_end("\n\nOne. Two\nthree"), line_end("\n \n")) == (10, None)
