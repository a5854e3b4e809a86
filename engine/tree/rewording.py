"""Changing the text of a branch anywhere. What follows the change comes along, and the old wording stays a branch."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate, takewhile
from operator import eq
from typing import NamedTuple

from tokenwalk.engine.text.tokens import shared_start
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

_COMPARED = 3000  # tokens between the first change and the last, within which unchanged passages are looked for
_PASSAGE = 4  # tokens; fewer may be the same by chance
_WORD_START = re.compile(rb"\S( \S|\n)")  # tokenisers cut here, whatever stands around it
_LONGEST_WORD = 64  # tokens


class Wording(NamedTuple):
    """The current branch, as text to edit."""

    start: Node  # the root, or a first token that only stands for the start of the text
    nodes: list[Node]
    text: str
    caret: int  # where the cursor is in the text
    special: bool  # whether it holds special tokens


class Rewording(NamedTuple):
    kept: Node  # the last node before it
    old: list[Node]  # the branch from there on
    tokens: Ids  # in their place
    sources: dict[int, int]  # for those of them that are unchanged, the index in `old`
    changed: int  # how many of them come before the unchanged end


def wording_of(tree: Tree, vocabulary: Vocabulary) -> Wording:
    line = tree.line
    start = line.at(1) if line.ids[:1] == [vocabulary.start] else tree.root
    nodes, at = line.nodes[start.depth :], max(tree.cursor.depth - start.depth, 0)
    data = tree.spell(nodes)
    caret = len(data[: len(data) - len(tree.spell(nodes[at:]))].decode(errors="replace"))
    special = not set(vocabulary.specials.values()).isdisjoint(line.ids[start.depth :])
    return Wording(start, nodes, data.decode(errors="replace"), caret, special)


def change_to(wording: Wording, text: str, vocabulary: Vocabulary, *, special: bool) -> Rewording:
    """Only the words that changed are tokenised again. This does not touch the tree, so any thread may do it."""
    nodes, new = wording.nodes, text.encode(errors="surrogatepass")
    pieces = [vocabulary.pieces[node.token] for node in nodes]
    old, ends = b"".join(pieces), [0, *accumulate(map(len, pieces))]
    if special != wording.special:  # every word may now be read otherwise
        first, last = 0, len(nodes)
    else:
        same = shared_start(old, new)
        first = bisect_right(ends, same) - 1
        last = bisect_left(ends, len(old) - shared_start(old[same:][::-1], new[same:][::-1]))
    shift = len(new) - len(old)
    first = next(at for at in range(first, -1, -1) if _cuts(new, ends[at], exact=first - at < _LONGEST_WORD))
    last = next(at for at in range(last, len(ends)) if _cuts(new, ends[at] + shift, exact=at - last < _LONGEST_WORD))
    kept, middle = nodes[first - 1] if first else wording.start, new[ends[first] : ends[last] + shift]
    words = middle.decode(errors="surrogatepass")
    if first or words.startswith(" "):
        tokens = vocabulary.encode(words, special=special)
    else:
        tokens = vocabulary.encode_after((), words, special=special)
    if not kept.parent and (vocabulary.beginning is not None or not new) and tokens[:1] != (vocabulary.start,):
        tokens = (vocabulary.start, *tokens)
    return _change(kept, nodes[first:], last - first, tokens)


def change_of_ids(tree: Tree, ids: Ids) -> Rewording:
    """The change that gives the current branch these tokens."""
    nodes, old = tree.line.nodes, tree.line.ids
    first = sum(takewhile(bool, map(eq, old, ids)))
    same_end = sum(takewhile(bool, map(eq, reversed(old[first:]), reversed(ids[first:]))))
    return _change(tree.line.at(first), nodes[first:], len(old) - first - same_end, ids[first : len(ids) - same_end])


def _change(kept: Node, rest: list[Node], replaced: int, tokens: Ids) -> Rewording:
    """`tokens` take the place of the first so many nodes of the `rest`."""
    was, unchanged = [node.token for node in rest[:replaced]], rest[replaced:]
    sources = {len(tokens) + at: replaced + at for at in range(len(unchanged))}
    if len(was) + len(tokens) <= _COMPARED:
        for source, at, size in SequenceMatcher(None, was, tokens, autojunk=False).get_matching_blocks():
            sources |= {at + step: source + step for step in range(size if size >= _PASSAGE else 0)}
    if was and tokens and unchanged:  # a fork just after the change belongs to what follows
        sources[len(tokens) - 1] = len(was) - 1
    return Rewording(kept, rest, (*tokens, *(node.token for node in unchanged)), sources, len(tokens))


def apply(tree: Tree, change: Rewording) -> Iterator[dict[Node, Node]]:
    """Add the new wording, and put the cursor at its old place in it. Yields the copies so far, now and then."""
    kept, old, tokens, sources, changed = change
    cursor, prompt_length = tree.cursor, tree.line.tip.prompt_length
    twins: dict[Node, Node] = {}
    first_new = tree.next_id
    node = changed_end = kept
    place = kept.depth + 1  # of the old token that the next one stands for
    for index, token in enumerate(tokens):
        source = old[sources[index]] if index in sources else None
        place = source.depth if source else place
        in_prompt = place <= prompt_length or prompt_length == kept.depth + len(old)
        node = tree.add(node, token, "prompt" if in_prompt else _origin_of(source, token))
        place += bool(source)
        changed_end = node if index < changed else changed_end
        if source and node is not source:
            twins[source] = node
        if index % 2000 == 1999:
            yield twins
    tip, on_new = node, set[Node]()
    while node is not kept:
        assert node.parent
        on_new.add(node)
        node = node.parent
    passed = on_new | set(old)

    def forks(source: Node, twin: Node) -> list[tuple[Node, Node]]:
        """The new wording may itself grow under an old node, and must not be copied into itself.

        Walks that a check has judged belong to the old wording's count, and stay there.
        """
        others = (child for child in source.children[::-1] if child.id < first_new and child not in passed)
        return [(child, twin) for child in others if not child.passed + child.failed]

    pending = [fork for source, twin in reversed(twins.items()) for fork in forks(source, twin)]
    while pending:
        source, parent = pending.pop()
        twin = tree.add(
            parent, source.token, "prompt" if source.origin == "prompt" else _origin_of(source, source.token)
        )
        tree.set(twin, "folded", source.folded)
        pending += forks(source, twin)
        if twin.id % 2000 == 0:
            yield twins
    if prompt_length == kept.depth + len(old) and tip.parent:
        tree.set(tip, "origin", "prompt")  # it may have taken in tokens that had been walked
    tree.move(tip)
    tree.move(twins.get(cursor, changed_end))
    yield twins


def _origin_of(source: Node | None, token: int) -> str:
    """A token of the model's that comes along was neither typed, nor drawn under the new wording."""
    is_models = source is not None and source.token == token and source.origin not in ("prompt", "typed")
    return "carried" if is_models else "typed"


def _cuts(data: bytes, at: int, *, exact: bool) -> bool:
    """Whether the text may be tokenised apart here: between two words, or failing that between two characters."""
    if at in (0, len(data)):
        return True
    return bool(_WORD_START.match(data, at - 1)) if exact else data[at] & 0xC0 != 0x80
