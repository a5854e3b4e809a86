"""The layout of a walk among its alternatives, on random trees."""

import math
import random
from collections import Counter

import pytest
from pytest import approx

from tests.engine.trees import empty_tree
from tests.support.table_model import TableModel, vocabulary_of
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.tree.diagram import lay_out
from tokenwalk.engine.tree.fan import Fan
from tokenwalk.engine.tree.junctions import Survey
from tokenwalk.engine.tree.lettering import Lettering
from tokenwalk.engine.tree.traffic import Traffic, counted_traffic
from tokenwalk.tui.panes.strokes import Strokes
from tokenwalk.tui.terminal.cells import cell_len, head
from tokenwalk.tui.terminal.rows import tail, width_of

WORDS = [" the", " cat", "s", ",", "\n", " שלום", "猫がいる", " extraordinarily", "🙂", " a"]
MODEL = Predictor(
    TableModel(vocabulary_of([*(word.encode() for word in WORDS), b"\xe2\x80", b"\x99", b"$"]), context=999)
)
LETTERING = Lettering(cell_len, head, tail)


def grown(seed, walks):
    """A few branches, or many judged walks."""
    chance, tree = random.Random(seed), empty_tree(MODEL.model)
    start = tree.extend(tree.root, [0, 1, 2], "prompt")
    nodes = [start]
    for _ in range(walks or 6):
        node, verdict = start if walks else chance.choice(nodes), chance.choice(["passed", "failed"])
        for _ in range(chance.randrange(1, 14)):
            token = min(int(chance.expovariate(0.9 if walks else 0.3)), 11)
            nodes.append(node := tree.add(node, token, "drawn"))
            tree.note(node, MODEL.after(node.parent.ids()).figures(token))
            if walks:
                node.walks += 1
                setattr(node, verdict, getattr(node, verdict) + 1)
    tree.move(start if walks and seed % 2 else chance.choice(nodes))
    return tree


def laid_out(tree, width, height, sampler=None, traffic_of=counted_traffic, asked=None, **options):
    def fans(node):
        if asked is not None:
            asked.add(node)
        return Fan.under(sampler or Sampler(), MODEL.after(node.ids()), Text(node.ids(), 3)) if node.parent else None

    return lay_out(Survey(tree, LETTERING, fans, height, 8, traffic_of), width, height, **options)


@pytest.mark.parametrize("walks", [0, 40])
@pytest.mark.parametrize(("width", "height"), [(56, 1), (56, 4), (76, 9), (156, 28)])
def test_nothing_overlaps_or_leaves_the_rows_and_the_cursor_is_in_view(walks, width, height):
    for seed in range(12):
        tree = grown(seed, walks)
        diagram = laid_out(tree, width, height, Sampler().updated({"top-k": 6 * (seed % 2)}))
        cells = Counter()
        for junction in diagram.junctions:
            rows = [junction.row, *(arm.row for arm in junction.arms)]
            assert min(rows) >= 0 and max(rows) < height
            cells.update((junction.x, y) for y in range(min(rows), max(rows) + 1))
            for arm in junction.arms:
                end = junction.x + junction.indent + cell_len(arm.label + arm.rest)
                cells.update((x, arm.row) for x in range(junction.x + 1, min(max(end, arm.until), width)))
        assert [cell for cell, uses in cells.items() if uses > 1] == [], seed
        painted = Strokes(diagram, tree.cursor, -1, "").rows(height)
        before, cursor, _ = "".join(text for text, _ in painted[diagram.row]).partition("▌")
        assert cursor and width_of([(before, "")]) < width, seed


@pytest.mark.parametrize("walks", [0, 40])
def test_a_fan_is_in_order_and_its_chances_and_walks_add_up(walks):
    summed = 0
    for seed in range(12):
        for junction in laid_out(grown(seed, walks), 156, 16, Sampler().updated({"top-p": 0.9})).junctions:
            tokens = [arm for arm in junction.arms if arm.kind != "others"]
            if junction.on_spine:
                assert [arm.logprob for arm in tokens] == sorted((arm.logprob for arm in tokens), reverse=True)
                assert [arm.row for arm in junction.arms] == sorted(arm.row for arm in junction.arms)
            if junction.others in junction.arms:
                summed += 1
                assert sum(math.exp(arm.logprob) for arm in junction.arms if arm.logprob is not None) == approx(1)
                if junction.traffic:
                    assert sum(arm.traffic.failed for arm in junction.arms if arm.traffic) == approx(
                        junction.traffic.failed
                    )
    assert summed > 8


def test_the_chosen_token_is_shown_however_unlikely_and_low_the_pane():
    tree = grown(0, 0)
    for node in (tree.line.tip, tree.line.at(3)):
        tree.move(node)
        for token in range(12):
            junction = next(each for each in laid_out(tree, 76, 5, chosen=token).junctions if each.fork is node)
            assert token in [arm.token for arm in junction.arms]


def test_weights_can_stand_in_for_counts():
    tree = grown(1, 40)
    counted, weighed = (
        [arm.traffic for junction in laid_out(tree, 156, 28, traffic_of=of).junctions for arm in junction.arms]
        for of in (counted_traffic, lambda node: Traffic(node.passed / 64, node.failed / 64))
    )
    assert counted == weighed and any(counted)


def test_it_reads_as_little_of_a_large_tree_as_of_a_small_one():
    def cost(length):
        tree, asked, weighed = empty_tree(MODEL.model), set(), []
        node = tree.extend(tree.root, [0], "prompt")
        for at in range(length):
            tree.extend(node, [3, 4], "drawn")
            tree.note(node := tree.add(node, at % 3, "drawn"), MODEL.after([0]).figures(at % 3))
        tree.move(node)
        laid_out(tree, 156, 28, traffic_of=lambda node: weighed.append(node) or Traffic(), asked=asked)
        return len(asked), len(weighed)

    assert cost(300) == cost(900) and cost(300)[0] < 20


def test_a_character_that_is_split_over_a_branch_s_first_tokens_is_shown_whole():
    tree = empty_tree(MODEL.model)
    fork = tree.extend(tree.root, [0], "prompt")
    tree.extend(fork, [10, 11, 2], "drawn")
    tree.move(tree.add(fork, 1, "drawn"))
    assert [arm.label + arm.rest for arm in laid_out(tree, 76, 9).junctions[0].arms if arm.token == 10] == ["’s"]
