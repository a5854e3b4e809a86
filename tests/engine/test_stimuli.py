import pytest

from tokenwalk.engine.inputs.table import read_table, table_in
from tokenwalk.engine.jobs.surprisal.design import design_of
from tokenwalk.engine.jobs.surprisal.groups import check_groups
from tokenwalk.engine.jobs.surprisal.stimuli import batches
from tokenwalk.models.errors import InputError


def stimuli(table, after=(), group=("item",), order=None):
    """`table` is a list of dicts, or a CSV with spaces between its rows."""
    if isinstance(table, str):
        table = read_table(table.replace(" ", "\n").encode(), "t.csv", ["word"], pytest.fail)
    else:
        table = table_in(table, "table")
    design = design_of(table, ["word"], after, group, order)
    check_groups(table, design)
    return [stimulus for batch in batches(table, design) for stimulus in batch]


def texts(table, **options):
    return [stimulus.text for stimulus in stimuli(table, **options)]


@pytest.mark.parametrize(
    ("cells", "text"),
    [
        (["he hunted", ",", "the deer", "."], "he hunted, the deer."),
        (["he hunted", ", the deer"], "he hunted, the deer"),
        (["a ", "", " ", " b"], "a b"),
        (["he", "said", '"', "go", "!", '"', "(", "twice", ")"], 'he said "go!" (twice)'),
        (["it", "is", "n't", "Jo", "'s", "'cause", ".5", "...so"], "it isn't Jo's 'cause .5 ...so"),
        (["猫", "が", "いる", "。"], "猫がいる。"),
        (["if a:\n", "    b"], "if a:\n    b"),
        (["in", 1984, None, "too"], "in 1984 too"),
    ],
)
def test_rows_are_joined_as_the_text_was_written(cells, text):
    (found,) = stimuli([{"item": 1, "word": cell} for cell in cells])
    assert found.text == text and not any(part.error for part in found.parts)


@pytest.mark.parametrize(
    ("context", "cell", "joined"),
    [
        ("Once upon a ", " time ", ("Once upon a", " time")),
        ("he hunted", ", so", ("he hunted", ", so")),
        ("  if a:\n", "    b", ("  if a:\n", "    b")),
        ("if a:\n    ", "b", ("if a:\n", "    b")),
        ("if a:", "\n\tb", ("if a:", "\n\tb")),
        (" ", " b", ("", "b")),
    ],
)
def test_a_context_is_joined_as_it_was_written(context, cell, joined):
    (found,) = stimuli([{"before": context, "word": cell}], after=["before"], group=())
    assert (found.context, found.text) == joined


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("item,Word_No,word 1,1,a 1,2,b 1,1,a 1,2,c", r'line 4, "Word_No" goes from 2 to 1 .* further group'),
        ("item,pos,word 1,1,a 1,1,a 1,2,b 1,2,c", "from 1 to 1 .* further group"),
        ("item,region,word 1,1,a 1,1,a 1,2,b 1,2,c", "from 1 to 1 .* further group"),
        ("item,stelle,word 1,0,a 1,1,b 1,2,c 1,0,a 1,1,b 1,2,d", "from 2 to 0 .* further group"),
        ("item,position,word 1,2,a 1,3,b 1,1,c", "from 3 to 1 .* out of order; give it as order_column"),
        ("item,zone,word 1,1,a 1,2,b 1,4,d", "from 2 to 4 .* a word is missing"),
        ("item,zone,word NA,1,a 1,2,b 1,3,c 2,1,d", 'line 3, a group starts with "zone" 2, not 1'),
        ("item,word 1,a 2,a 1,b", "line 4 returns to a group"),
        ("item,cond,word 1,x,a 1,x,b 1,y,a 1,y,c", 'line 4, "cond" changes'),
    ],
)
def test_rows_that_are_not_one_text_in_its_order_are_refused(table, cause):
    with pytest.raises(InputError, match=cause):
        stimuli(table)


@pytest.mark.parametrize(
    "table",
    [
        "item,position,word 1,1,a 2,1,d 1,2,b 1,3,c",
        "item,region,word 1,1,a 1,1,b 1,3,c 2,1,d",
        "item,rt,length,target,pos,order,word 1,400,1,0,DT,9,a 1,300,4,1,NN,9,b 1,350,2,0,VB,9,c 2,1,1,0,DT,2,d",
        "item,zone,word_pos,word 1,1,1,a 1,2,2,b 1,3,1,c 2,1,1,d",
    ],
)
def test_other_columns_are_no_cause_for_refusal(table):
    assert texts(table) == ["a b c", "d"]


def test_an_order_column_orders_by_number_and_must_place_every_row():
    assert texts("item,n,word 1,10,c 2,1,d 1,9,b 1,1,a", order="n") == ["a b c", "d"]
    with pytest.raises(InputError, match='line 3 repeats "n" 1 within its group'):
        stimuli("item,n,word 1,1,a 1,1,b", order="n")
    with pytest.raises(InputError, match='cannot place line 3, which has no number in "n"'):
        stimuli("item,n,word 1,1,a 1,x,b", order="n")


@pytest.mark.parametrize("hole", [{"item": 1}, {"item": 1, "word": True}, {"word": "b"}, 7])
def test_no_word_is_scored_across_a_hole(hole):
    filler = [{"item": 0, "word": "x"}] * 254  # so that a batch would end at the hole
    found = stimuli([*filler, {"item": 1, "word": "a"}, hole, {"item": 1, "word": "c"}, {"item": 2, "word": "d"}])
    assert [stimulus.text for stimulus in found[1:] if stimulus.text] == ["a", "d"]
    assert sorted(part.number for stimulus in found for part in stimulus.parts if part.error) == [255, 256]


def test_a_group_has_one_context():
    (found,) = stimuli("item,before,word 1,x,a 1,,b 1,y,c", after=["before"])
    assert (found.context, found.text) == ("x", " a b") and "is not that of the earlier" in found.parts[2].error
