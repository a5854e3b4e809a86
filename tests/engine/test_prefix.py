import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.table_model import TableModel
from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.prefix import BLOCK, Prefix
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.tree.tree import Tree

IDS = tuple(index * 7 % 251 for index in range(4 * BLOCK + 5))
PLACES = st.builds(lambda blocks, more: blocks * BLOCK + more, st.integers(-5, 5), st.integers(-2, 2))


@given(PLACES.map(abs), PLACES, PLACES)
def test_a_prefix_reads_like_the_tuple_of_its_ids(length, start, end):
    prefix, ids = Prefix.of(IDS).upto(length).plus(*IDS[:3]), IDS[:length] + IDS[:3]
    assert (tuple(prefix), len(prefix)) == (ids, len(ids))
    assert (prefix[start:end], prefix[start:], prefix[::-1]) == (ids[start:end], ids[start:], ids[::-1])
    assert (prefix[0], prefix[-1], prefix[len(ids) // 2]) == (ids[0], ids[-1], ids[len(ids) // 2])
    assert np.asarray(prefix).tolist() == list(ids)
    with pytest.raises(IndexError):
        prefix[len(ids)]


def test_a_fold_reads_a_text_once_and_after_that_only_its_end():
    read = []

    def step(so_far, ids):
        read.append(len(ids))
        return so_far + tuple(ids)

    prefix = Prefix.of(IDS)
    assert prefix.fold("all", (), step) == IDS
    assert sum(read) == len(IDS)
    for near in (prefix.plus(1, 2), prefix.upto(len(IDS) - 9), prefix.upto(len(IDS) - 9).plus(*IDS[:20])):
        read.clear()
        assert near.fold("all", (), step) == tuple(near)
        assert sum(read) < 2 * BLOCK


def test_a_line_of_many_blocks_follows_scores_and_branches():
    model = TableModel()
    tree = Tree(model.identity, Sampler())
    tree.bind(model.identity, model.vocabulary)
    tree.new_prompt(IDS)
    line, first = tree.line, tree.cursor
    second = tree.extend(line.at(BLOCK + 9), IDS[1 : 2 * BLOCK], "typed")
    for tip in (first, second, first):
        assert tuple(line.prefix(tip)) == tip.ids()
        tree.move(tip)
        assert tuple(line.prefix(tip)) == tip.ids()
        assert line.characters(tree.pieces) == len(tree.spell(line.nodes).decode(errors="replace"))
        while node := line.first_unscored(0):
            assert line.total(0, tip.depth).logprob is None
            for each in line.nodes[node.depth - 1 : node.depth + 700]:
                tree.note(each, Figures(-1 - each.token / 100, 1, 1.0))
        for after in (1, BLOCK, BLOCK + 1):
            assert line.total(after, tip.depth).logprob == pytest.approx(
                math.fsum(n.logprob for n in line.nodes[after:])
            )
