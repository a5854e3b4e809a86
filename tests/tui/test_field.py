import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.overlays.field import Field
from tokenwalk.tui.terminal.cells import clusters
from tokenwalk.tui.terminal.rows import CARET, width_of

HINDI = "मुझे यह किताब पसंद है"


def pressed(field, *names):
    for name in names:
        if name in ("up", "down"):
            field.move(-1 if name == "up" else 1)
        else:
            assert field.edit(Key(name))
    return field.text[: field.at] + "|" + field.text[field.at :]


def shown(field, width, height=99):
    return ["".join(text for text, _ in row) for row in field.rows(width, height)]


def test_selected_text_shows_in_reverse_with_the_caret():
    field = Field("Once upon a", selected=True)
    assert field.rows(40, 3)[0][:2] == field.line(40)[:2] == [("Once upon a", "reverse"), CARET]
    field.edit(Key("end"))
    assert field.line(40)[0] == ("Once upon a", "")


@pytest.mark.parametrize(
    ("keys", "result"),
    [
        ("H i", "Hi|"),
        ("backspace", "|"),
        ("delete x", "x|"),
        ("left x", "x|Once upon"),
        ("right x", "Once uponx|"),
        ("ctrl+left x", "Once x|upon"),
        ("up x", "x|Once upon"),
    ],
)
def test_an_edit_replaces_the_selection_and_a_move_keeps_its_text(keys, result):
    assert pressed(Field("Once upon", selected=True), *keys.split()) == result


@pytest.mark.parametrize(
    ("keys", "result"),
    [
        ("x", "one\ntwo x|three\nfour"),
        ("ctrl+u ctrl+u", "one|three\nfour"),
        ("ctrl+k ctrl+k", "one\ntwo |four"),
        ("ctrl+w", "one\n|three\nfour"),
        ("up", "one|\ntwo three\nfour"),
        ("down", "one\ntwo three\nfour|"),
        ("home right down", "one\ntwo three\nf|our"),
    ],
)
def test_editing_starts_at_the_given_index(keys, result):
    assert pressed(Field("one\ntwo three\nfour", at=8), *keys.split()) == result


def test_rows_end_between_words_unless_a_word_is_longer_than_a_row():
    field = Field("Once upon a time\nthere was a hippopotamuses", at=0)
    assert shown(field, 12) == ["▌Once upon ", "a time↵", "there was ", "a ", "hippopotamu", "ses"]


def test_the_caret_steps_over_a_whole_character_and_backspace_takes_one_mark():
    assert pressed(Field(HINDI), "left", "left", "left") == "मुझे यह किताब पसं|द है"
    assert pressed(Field("किताब", at=0), "delete") == "|ताब"
    assert pressed(Field("है"), "backspace") == "ह|"


@given(st.lists(st.sampled_from(["कि", "स्ते", "漢", "e\u0301", "👍🏽", "🇮🇳", "a", " ", "\n"])), st.integers(6, 20))
def test_rows_hold_all_the_text_in_whole_characters_and_fit(characters, width):
    field = Field("".join(characters))
    assert all(width_of(row) <= width for row in field.rows(width, 99))
    rows = [clusters(row.replace("↵", "\n")) for row in shown(field, width)]
    assert [cluster for row in rows for cluster in row] == [*characters, "▌"]


@given(st.lists(st.sampled_from(["x", "left", "ctrl+left", "ctrl+right", "backspace", "ctrl+w", "ctrl+k", "home"])))
def test_a_text_that_is_kept_in_parts_is_edited_like_a_short_one(keys):
    text = "one two three\n" * 4
    whole = pressed(Field(text, at=20), *keys)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tokenwalk.tui.overlays.field._NEAR", 2)
        assert pressed(Field(text, at=20), *keys) == whole


def test_text_past_the_limit_is_refused_and_loses_nothing():
    field = Field("a" * 10_000_000)
    with pytest.raises(InputError, match="10 MB"):
        field.insert("b")
    assert field.size == 10_000_000
    assert shown(field, 40, 2)[-1].endswith("a▌")
