"""The current line by word, as `tokenwalk surprisal` reads a text. Only the tokens near a place are looked at."""

from bisect import bisect_left
from functools import lru_cache

from tokenwalk.engine.distribution import BITS
from tokenwalk.engine.text.numbers import Scale
from tokenwalk.engine.text.words import word_starts
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.tree import Tree

BY_SURPRISAL = Scale(tuple(bits * BITS for bits in (2, 5, 10, 15)), ("<2 bits", "<5", "<10", "<15", "more"))
_REACH = 256  # tokens. Of a longer word, such as a paragraph of Chinese, the part near the place counts.


def word_at(tree: Tree, depth: int) -> tuple[int, int]:
    """The depths between which the word lies that has the token at `depth`."""
    middle = depth - depth % _REACH
    edges = _edges(tree, max(middle - _REACH, 0), tree.line.at(min(middle + 2 * _REACH, len(tree.line))))
    index = bisect_left(edges, depth)
    return edges[index - 1], edges[index]


def word_logprob(tree: Tree, after: int, through: int) -> float | None:
    """A text's first token has no figure, and so neither has its word."""
    return tree.line.total(after, through).logprob if after else None


def word_style(tree: Tree, node: Node) -> str:
    logprob = word_logprob(tree, *word_at(tree, node.depth))
    return "" if logprob is None else f"b{BY_SURPRISAL.of(-logprob)}"


@lru_cache(maxsize=16)
def _edges(tree: Tree, after: int, last: Node) -> list[int]:
    """The depths at which words meet. A token that starts or ends a text stands alone."""
    tokens = tree.line.ids[after : last.depth]
    edges = {*word_starts([tree.pieces[token] for token in tokens]), 0, len(tokens)}
    beginning = tree.vocabulary.beginning if tree.vocabulary else None
    for index, token in enumerate(tokens):
        if token in tree.ends or token == beginning:
            edges |= {index, index + 1}
    return sorted(after + edge for edge in edges)
