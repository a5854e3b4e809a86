import pytest

from tokenwalk.engine.inputs.table import cell_text, read_table
from tokenwalk.models.errors import InputError


def read(text, name="t.txt", wanted=(), usual=("sentence",)):
    read.warnings = []
    table = read_table(text.encode(), name, wanted, read.warnings.append, usual=usual)
    assert not any(row.fault for row in table.rows())
    return [list(table.columns), *(list(row.cells.values()) for row in table.rows())]


@pytest.mark.parametrize("name", ["t.txt", "t.csv", "stdin"])
@pytest.mark.parametrize("mark", ";,\t|")
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("wanted", [(), ("3",)])
def test_without_a_header_the_columns_go_by_number(name, mark, count, wanted):
    rows = [["filler", "3", "The baker sold the last loaf."], ["target", "4", "It rained."]][:count]
    text = "".join(mark.join(row) + "\n" for row in rows)
    assert read(text, name, wanted) == [["column_1", "column_2", "column_3"], *rows]
    assert read_table(text.encode(), name, wanted, lambda _: None).find("3", "column") == "column_3"


def test_a_header_may_name_columns_by_numbers():
    assert read("item,1,2\n7,The cat,sat.\n", wanted=["2"]) == [["item", "1", "2"], ["7", "The cat", "sat."]]


@pytest.mark.parametrize("mark", " \t,;")
@pytest.mark.parametrize("options", [{}, {"wanted": ["sentence"]}, {"usual": ()}])
def test_a_table_from_r_has_row_names_and_backslashes(mark, options):
    text = '"item"_"sentence"\n"1"_7_"He said \\"no\\", twice."\n"2"_8_"It rained."\n'.replace("_", mark)
    assert read(text, **options) == [
        ["column_1", "item", "sentence"],
        ["1", "7", 'He said "no", twice.'],
        ["2", "8", "It rained."],
    ]


def test_r_may_leave_out_its_quotes_or_have_one_column():
    assert read("item\tsentence\n1\t7\tIt rained.\n2\t8\tSo.\n")[2] == ["2", "8", "So."]
    assert read('"x"\n"1" "It rained."\n"2" "So it did."\n')[:2] == [["column_1", "x"], ["1", "It rained."]]


@pytest.mark.parametrize(
    "text",
    [
        "Well, it rained.\nSo; it did.",
        "1,000 came.\nAll 2,500 left.",
        '"Go," he said.\n"No," she said.',
        '"Stop"\n"Go" he said.',
        "你好,世界\n再见,朋友",
        "1 cat sat.\n2 cats sat.",
    ],
)
def test_prose_is_a_text_a_line(text):
    assert read(text) == [["text"], *([line] for line in text.split("\n"))] and not read.warnings


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("1. It rained.\n2. It snowed.\n3. It hailed.\n", "t.txt", "its lines are numbered"),
        ("item sentence\n1 7 It rained.\n2 8 It snowed.\n3 9 So.\n", "t.txt", "its lines are numbered"),
        ("Well, it rained.\nSo, it did rain.\n", "t.csv", "may part cells or be prose"),
    ],
)
def test_labels_that_may_be_prose_are_refused_with_a_way_out(text, name, cause):
    with pytest.raises(InputError, match=cause):
        read(text, name)
    assert read("text\n" + text, name, ["text"])[1:] == [[line] for line in text.splitlines()]


@pytest.mark.parametrize(
    ("text", "cell", "doubt"),
    [
        ('id\tsentence\n1\t"Stop"\n', '"Stop"', "are kept"),
        ('id\tsentence\n1\t"Stop"\n2\tHe said "no"\n', '"Stop"', ""),
        ('id\tsentence\n1\t"Stop, thief"\n', "Stop, thief", "are dropped"),
        ('id\tsentence\n1\t"""Stop"""\n', '"Stop"', ""),
        ('"id"\t"sentence"\n1\t"Stop"\n', "Stop", ""),
        ('id,sentence\n1,"Stop"\n', "Stop", ""),
    ],
)
def test_quotation_marks_in_a_tsv_are_never_lost_in_silence(text, cell, doubt):
    assert read(text, "t.tsv")[1] == ["1", cell]
    assert len(read.warnings) == bool(doubt) and doubt in "".join(read.warnings)


def test_a_number_in_json_is_the_text_that_spells_it():
    assert list(map(cell_text, read('{"a": 3.50, "b": 1984, "c": null, "d": true}')[1])) == ["3.50", "1984", "", None]
