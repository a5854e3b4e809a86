import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from pytest import approx

from tests.engine.trees import empty_tree, leaves, shape, state, tree_of, write
from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.library import Library
from tokenwalk.engine.tree.tree import UNDO_STEPS

PICK = st.integers(0, 60)


def naive_runs(tree):
    found, pending = [], [tree.root]
    while pending:
        nodes = [node := pending.pop()]
        while len(node.children) == 1 and not node.folded:
            nodes.append(node := node.children[0])
        found.append(nodes)
        pending += node.children
    return found


def naive_sum(nodes):
    logprobs = [node.logprob for node in nodes if node.depth > 1]
    return None if None in logprobs else approx(sum(logprobs))


def pruned(tree):
    return [[(node.id, node.draws, node.bookmark) for node in head.subtree()] for head in tree.pruned]


class Editing(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.tree = tree_of("ab", "c", "de")
        self.tree.settle()
        self.autosave = Autosave(Library(Path(self.folder.name)), self.tree, "tree")
        self.done, self.undone = [], []

    def teardown(self):
        self.autosave.close()
        self.folder.cleanup()

    def node(self, pick):
        nodes = list(self.tree.root.subtree())
        return nodes[pick % len(nodes)]

    def ways(self):
        return {node.id: node.next and node.next.id for node in self.tree.root.subtree()}

    def step(self, change):
        tree = self.tree
        before = (shape(tree), tree.cursor, list(tree.line.ids))
        tree.begin("step")
        change()
        if shape(tree) != before[0]:
            self.done.append((before, shape(tree)))
            self.undone.clear()

    @rule(
        pick=PICK,
        tokens=st.lists(st.integers(97, 99), min_size=1, max_size=4),
        seed=st.integers(0, 3),
        go=st.booleans(),
    )
    def add(self, pick, tokens, seed, go):
        def grow():
            node = self.node(pick)
            for token in tokens:
                self.tree.use_stream(node, node.draws)
                node = self.tree.add(node, token, "drawn", Sampler(seed=seed))
            self.tree.set(self.tree, "last_run", (node.id, len(tokens)))
            if go:
                self.tree.move(node)

        self.step(grow)

    @rule(pick=PICK)
    def prune(self, pick):
        if (node := self.node(pick)).parent:
            ways = self.ways()
            self.step(lambda: self.tree.prune(node))
            self.tree.undo()
            assert self.ways() == ways
            self.tree.redo()

    @rule(pick=PICK)
    def move(self, pick):
        self.tree.move(self.node(pick))

    @rule(pick=PICK)
    def fold(self, pick):
        self.step(lambda: self.tree.set(self.node(pick), "folded", not self.node(pick).folded))

    @rule(pick=PICK, label=st.sampled_from([None, "", "é\0"]))
    def bookmark(self, pick, label):
        self.step(lambda: self.tree.set(self.node(pick), "bookmark", label))

    @rule(pick=PICK, known=st.sampled_from([True, True, True, False]))
    def note(self, pick, known):
        for node in self.node(pick).path()[-2:]:
            self.tree.note(node, Figures(-node.id / 7, 3, 1.5) if known else Figures(None, None, None))

    @precondition(lambda self: self.done)
    @rule()
    def undo(self):
        self.undone.append(self.done.pop())
        assert self.tree.undo() == "step"
        assert (shape(self.tree), self.tree.cursor, self.tree.line.ids) == self.undone[-1][0]

    @precondition(lambda self: self.tree.pruned and not self.done and not self.undone)
    @rule()
    def bring_back_what_was_pruned_before_a_restart(self):
        tree, before = self.tree, shape(self.tree)
        paths = {node.ids() for head in (tree.root, [*tree.pruned][-1]) for node in head.subtree()}
        for _ in range(2):
            assert (tree.undo(), {node.ids() for node in tree.root.subtree()}) == ("prune", paths)
            assert (tree.redo(), shape(tree)) == ("prune", before)
        tree.undo()
        tree.settle()

    @rule(pick=PICK, tokens=st.lists(st.integers(97, 99), max_size=4))
    def extend(self, pick, tokens):
        self.step(lambda: self.tree.extend(self.node(pick), tokens, "typed"))

    @rule()
    def redo(self):
        assert self.tree.redo() == ("step" if self.undone else None)
        if self.undone:
            self.done.append(self.undone.pop())
            assert shape(self.tree) == self.done[-1][1]

    @rule()
    def sync(self):
        self.autosave.sync()

    @rule(reopen=st.sampled_from([False, True]))
    def save(self, reopen):
        self.autosave.flush()
        assert self.autosave.fault is None
        if self.autosave.on_disk:
            saved = sqlite.read(self.autosave.library.path("tree"))[0]
            assert (state(saved), pruned(saved)) == (state(self.tree), pruned(self.tree))
            if reopen:
                self.autosave.close()
                self.autosave = Autosave.open(self.autosave.library, "tree")
                self.autosave.tree.bind(self.tree.model, self.tree.vocabulary)
                self.tree, self.done, self.undone = self.autosave.tree, [], []

    @invariant()
    def the_line_and_the_runs_are_as_if_worked_out_anew(self):
        tree, line = self.tree, []
        while node := (line[-1] if line else tree.root).next:
            line.append(node)
        assert (tree.line.nodes, tree.line.ids) == (line, [node.token for node in line])
        assert tree.cursor in [tree.root, *line] and tree.ids() == tree.cursor.ids()
        assert tree.size == sum(node.attached for node in tree.root.subtree()) - 1
        for after, through in ((0, tree.cursor.depth), (tree.cursor.depth, len(line))):
            assert tree.line.total(after, through).logprob == naive_sum(line[after:through])
            assert tree.line.first_unscored(after) is next((node for node in line[after:] if not node.scored), None)
        for nodes in naive_runs(tree):
            run = tree.runs.of(nodes[len(nodes) // 2])
            assert run.nodes == nodes
            assert run.logprob == (naive_sum(nodes) if nodes[-1].depth > 1 else None)
            assert run.marks == [node for node in nodes if node.bookmark is not None]
            children = nodes[-1].children
            assert tree.runs.ranked(nodes[-1]) == sorted(children, key=lambda c: (c.logprob is None, -(c.logprob or 0)))


TestEditing = Editing.TestCase
TestEditing.settings = settings(max_examples=60, stateful_step_count=40)


def test_an_existing_child_is_reused():
    tree = tree_of("Once", " upon", " upon a")
    assert (tree.size, leaves(tree)) == (3, ["Once upon a"])


def test_a_child_among_many_is_found_while_they_come_and_go():
    tree = tree_of("a", *map(chr, range(40, 90)))
    fork, last = tree.cursor.parent, tree.cursor
    tree.undo()
    assert [token for token in range(200) if fork.child(token)] == list(range(40, 89))
    tree.redo()
    assert fork.child(89) is last


def test_typed_text_never_retokenises_what_is_there(gpt2):
    assert tree_of("a\n\n", "b", model=gpt2).ids() == (64, 628, 65)
    assert tree_of("a\n\nb", model=gpt2).ids() == (64, 198, 198, 65)


def test_going_forward_retraces_the_branch_last_visited():
    tree = tree_of("Once", " upon a", " the cat")
    tree.move(tree.root)
    assert tree.spell(tree.line.nodes) == b"Once the cat"


def test_undoing_a_prune_on_another_branch_restores_the_way_forward_there():
    tree = tree_of("a", "b", "c")
    fork, last_visited = tree.cursor.parent, tree.cursor
    write(tree, "x", tree.root)
    tree.begin("prune")
    tree.prune(last_visited)
    tree.undo()
    assert fork.next is last_visited


def test_joined_steps_are_undone_as_one():
    tree = tree_of("Once")
    for token in b"abc":
        tree.begin("draw", join=True)
        tree.move(tree.add(tree.cursor, token, "drawn"))
    assert (tree.undo(), leaves(tree)) == ("draw", ["Once"])
    assert (tree.redo(), tree.cursor.depth) == ("draw", 4)


def test_the_history_is_bounded():
    tree = empty_tree()
    for _ in range(UNDO_STEPS + 5):
        write(tree, "a")
    while tree.undo():
        pass
    assert tree.size == 5
