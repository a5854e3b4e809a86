import pytest

from tokenwalk.engine.text.sentences import line_end, paragraph_ends, sentence_end, sentence_ends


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


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("It is a fact. " * 30_000, 29_999),
        ("word " * 200_000, 0),
        ("." * 500_000 + "a", 0),
        ("a." + " " * 500_000 + "a", 0),
        ("-\n" * 50_000 + "a\n", 1),
    ],
    ids=["no line end", "no sentence end", "dots", "spaces", "rules"],
)
def test_a_text_that_would_take_hours_in_quadratic_time_is_split(text, count):
    assert len(list(sentence_ends(text))) == count
    assert sentence_end("", text) == next(sentence_ends(text), None)
    assert (line_end(text) is None, list(paragraph_ends(text))) == ("\n" not in text, [])


def test_a_blank_line_ends_a_paragraph():
    assert list(paragraph_ends("\n\nOne.\nTwo. \r\n \r\nThree\n\n\nFour")) == [11, 22]
