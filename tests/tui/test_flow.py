"""Wrapping: only near the cursor in a long text, and never inside a character."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.table_model import TableModel
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.tui.panes.flow import Flow
from tokenwalk.tui.terminal.cells import cell_len, clusters
from tokenwalk.tui.terminal.rows import fit, tail, wrapped

CHARACTERS = st.lists(st.sampled_from(["कि", "स्ते", "है", "漢", "e\u0301", "👍🏽", "🇮🇳", "a"]), min_size=1, max_size=30)


def flow_of(text, width):
    model = TableModel()
    tree = Tree(model.identity, Sampler())
    tree.bind(model.identity, model.vocabulary)
    tree.new_prompt(model.vocabulary.encode(text))
    return Flow(tree, width, as_tokens=False)


def texts(rows):
    return ["".join(piece.text for piece in row) for row in rows]


@pytest.mark.parametrize(("text", "cells"), [("किताब", 5), ("है", 1), ("漢字", 4), ("e\u0301", 1), ("👍🏽", 4)])
def test_text_is_as_wide_as_tmux_draws_it(text, cells):
    assert cell_len(text) == cells


@given(CHARACTERS, st.integers(5, 12))
def test_rows_are_cut_only_between_characters(characters, width):
    text = "".join(characters)
    flow = flow_of(text, width)
    flow.row_of(len(flow.tree.line), 0)
    for rows in (texts(flow.rows), [row[0][0] for row in wrapped(text, width)]):
        assert [cluster for row in rows for cluster in clusters(row)] == characters
        assert max(map(cell_len, rows)) <= width
    fitted = "".join(span for span, _ in fit([(text, "")], width))
    start, end = clusters(fitted.rstrip("… ")), clusters(tail(text, width).lstrip("…"))
    assert (start, end, cell_len(fitted)) == (characters[: len(start)], characters[-len(end) :], width)


def test_a_long_text_is_wrapped_only_near_the_cursor_and_the_view_holds_still_on_the_way_back():
    flow = flow_of("".join(f"{number} and the dog and the cat and a time\n" for number in range(1000)), 20)
    length, whole = len(flow.tree.line), Flow(flow.tree, 20, as_tokens=False)
    for depth in range(0, length + 1, 10):
        whole.row_of(depth, 4)
    for depth in range(length, length - 2000, -1):
        in_view = flow.rows[flow.top]
        flow.update({})
        row = flow.row_of(depth, 4)
        assert in_view in (flow.rows[flow.top], [])
        flow.top = row - 2
        there = whole._find(depth)
        assert flow.rows[row - 4 : row + 1] == whole.rows[there - 4 : there + 1]
        assert len(flow.rows) < 100
