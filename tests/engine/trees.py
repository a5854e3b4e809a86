"""Small trees to test on, and a tree's whole state as plain values."""

import math
from dataclasses import replace

from tests.support.table_model import TableModel
from tokenwalk.engine.checks.judge import Check
from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.tree.node import Marks, Scene
from tokenwalk.engine.tree.tree import SETTINGS, Tree

MODEL = TableModel()


def empty_tree(model=MODEL):
    tree = Tree(model.identity, Sampler(seed=1))
    tree.bind(model.identity, model.vocabulary)
    return tree


def write(tree, text, after=None, origin="typed"):
    """Add the text as one undo step, and move to its end."""
    tree.begin(text)
    tree.move(tree.extend(after or tree.cursor, tree.vocabulary.encode(text), origin))
    return tree.cursor


def tree_of(prompt, *branches, model=MODEL):
    tree = empty_tree(model)
    fork = write(tree, prompt, origin="prompt")
    for branch in branches:
        write(tree, branch, fork)
    return tree


def rich_tree():
    """One that uses every field that is saved."""
    tree = tree_of("Once upon a", " time there", " cat’s", " dog")
    sampler = Sampler(seed=9).updated({"top-p": 0.5, "logit-bias": {"3": -1}, "order": ["top-p", "top-k"]})
    fork = tree.line.at(3)
    drawn = tree.add(tree.cursor, 264, "drawn", sampler)
    tree.note(fork.children[0].next, Figures(-math.inf, None, 0.0))
    for node in tree.root.subtree():
        tree.note(node, Figures(-node.id / 7, node.id, node.id / 3))
    tree.use_stream(drawn.parent, 2)
    tree.set(tree, "last_run", (drawn.id, 1))
    tree.set(tree, "sampler", sampler.with_preset("vllm"))
    tree.set(fork.children[0], "folded", True)
    tree.set(fork.children[1], "bookmark", "naïve")
    tree.set(fork, "bookmark", "")
    tree.set(fork, "scenes", (Scene("Two\nlines", sampler, {"pane": "tree"}, 1, "A <title>"),))
    tree.keep_opening(2, MODEL.context)
    tree.set(tree, "checks", (Check("match", "c.t"), Check("match-json")))
    for name, value in (("stops", ("\n\n", "END")), ("max_tokens", 40), ("case", "seven")):
        tree.set(tree, name, value)
    for name, count in (("walks", 9), ("passed", 5), ("failed", 3)):
        tree.set(fork, name, count)
    tree.model = replace(tree.model, served="one", tokenizer="gpt2")
    return tree


def leaves(tree):
    """The text of every branch."""
    return [tree.spell(node.path()).decode(errors="replace") for node in tree.root.subtree() if not node.children]


def shape(tree):
    """All that undo restores."""
    names = ["id", "origin", "sampler", "scenes", *sorted({*Marks.__struct_fields__} - {*Figures._fields})]
    nodes = [
        (n.parent and n.parent.id, tree.pieces.get(n.token), *(getattr(n, name) for name in names))
        for n in tree.root.subtree()
    ]
    return nodes, tree.sampler, [getattr(tree, name) for name in SETTINGS], tree.size


def state(tree):
    """All that is saved."""
    nodes = [
        (n.token, n.logprob, n.rank, n.entropy, n.next and n.next.id, n.prompt_length) for n in tree.root.subtree()
    ]
    return shape(tree), nodes, tree.cursor.id, tree.line.ids, vars(tree.model), tree.digest, tree.ends
