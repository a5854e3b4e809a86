"""The tree of tokens, with its cursor, its settings and its history.

Every change is an `Edit`: one field of one thing, from one value to another. Undo plays edits backwards, and storage
saves what they touched, so a feature that goes through `Tree` gets both.
"""

import copy
import math
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from tokenwalk.engine.checks.judge import Check
from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.tree.line import CurrentLine
from tokenwalk.engine.tree.node import Count, Node
from tokenwalk.engine.tree.runs import Runs
from tokenwalk.models.model import Identity
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

UNDO_STEPS = 1000
_COUNTS = ("walks", "passed", "failed")
_ATTACHED, _PRUNED = "attached", "pruned"  # the fields that are not simply set


@dataclass(kw_only=True, eq=False, repr=False)
class TreeSettings:
    """The fields of a tree that are saved just as they are. One more line here is one more saved, exported field."""

    last_run: tuple[Count, Count] | None = None  # the last run of draws: its last node's id, and its length
    keep: Count = 0  # how many opening tokens always stay in the model's window
    checks: tuple[Check, ...] = ()  # a walk must pass them all
    stops: tuple[str, ...] = ()  # texts that end a walk
    max_tokens: Annotated[int, Meta(ge=1, le=2**53)] | None = None  # a request's or the user's; None is the default
    case: str | None = None  # the id of the case whose noise the draws use
    reach: str = "sentence"  # how far a continuation goes: "sentence", "line", or a number of tokens


SETTINGS = tuple(each.name for each in fields(TreeSettings))


def usual_keep(prompt_length: int, context: int) -> int:
    """How many opening tokens a new tree keeps in the window: its prompt, up to a quarter of the context."""
    return min(prompt_length, context // 4)


class Edit(NamedTuple):
    target: "Node | Tree"
    field: str
    old: Any
    new: Any

    def reversed(self) -> "Edit":
        return Edit(self.target, self.field, self.new, self.old)


@dataclass
class UndoStep:
    """What one press of undo takes back."""

    label: str
    before: tuple[Node, Node]  # the tip and the cursor
    after: tuple[Node, Node]
    edits: list[Edit] = field(default_factory=list)


class Tree(TreeSettings):
    def __init__(self, model: Identity, sampler: Sampler) -> None:
        super().__init__()
        self.model = model  # whose figures the nodes hold
        self.trusted = True  # false while only an imported file names that model
        self.digest = ""  # of the vocabulary that its ids belong to
        self.ends: frozenset[int] = frozenset()
        self.pieces: dict[int, bytes] = {}  # of the tokens in use, so that the tree can be read without its model
        self.vocabulary: Vocabulary | None = None
        self.sampler = sampler
        self.root = self.cursor = Node(0, None, -1, "prompt")
        self.runs = Runs(lambda node: not node.folded or (node.depth < self.cursor.depth and node in self.line))
        self.line: CurrentLine = CurrentLine(self.root, self.runs)
        self.size = 0  # nodes, without the root
        self.next_id = 1
        self.edited = False
        self.changes = 0  # how many edits and figures it has taken, by which a view can tell that it is out of date
        self.noted = False  # whether any node has been given figures, even one that only undo can bring back
        self.pruned: dict[Node, float] = {}  # the first node of each pruned branch, and its Unix time; oldest first
        self.touched: dict[int, Node | None] = {}  # by id, since the last save; None for one that is gone for good
        self._context = 0  # of the model, as `keep_opening` was told
        self._done: deque[UndoStep] = deque(maxlen=UNDO_STEPS)
        self._undone: list[UndoStep] = []
        self._step = self._new_step("")

    def bind(self, model: Identity, vocabulary: Vocabulary) -> None:
        """Let the tree grow. `transfer.fits` says whether it may be bound to this model."""
        self.model, self.vocabulary, self.trusted = model, vocabulary, True
        self.digest, self.ends = vocabulary.digest, vocabulary.ends
        self.pieces |= {token: vocabulary.pieces[token] for token in vocabulary.former if token in self.pieces}

    # Reading

    def ids(self) -> Ids:
        """The text up to the cursor."""
        return tuple(self.line.ids[: self.cursor.depth])

    def spell(self, nodes: Iterable[Node]) -> bytes:
        return b"".join([self.pieces[node.token] for node in nodes if node.parent])

    def seen_from(self, node: Node) -> "Tree":
        """A view for reading, with the cursor at this node. Another thread may use it while the tree stands still."""
        view = copy.copy(self)
        view.cursor = node
        view.runs = Runs(lambda each: not each.folded or (each.depth < node.depth and each in view.line))
        view.line = CurrentLine(self.root, view.runs)
        view.line.nodes = node.path()
        view.line.ids = [each.token for each in view.line.nodes]
        view.line.follow(node.depth)
        return view

    # Moving, and figures from the model: saved, but nothing to undo

    def move(self, node: Node) -> None:
        self.cursor = node
        if node not in self.line:
            while node not in self.line:
                node = self.runs.of(node).nodes[0]  # within a run there is only one way forward
                assert node.parent
                if node.parent.next is not node:
                    node.parent.remembered = node
                    self.touched[node.parent.id] = node.parent
                node = node.parent
            self.line.follow(node.depth)
        self._step.after = (self.line.tip, self.cursor)

    def note(self, node: Node, figures: Figures) -> None:
        """Record how the node stood among its candidates. The first figures stay, so that none ever flickers."""
        if node.attached and not node.scored:
            node.logprob, node.rank, node.entropy = figures
            node.scored = self.noted = True
            self.changes += 1
            self.line.rescored(node)
            self.runs.rescored(node)
            self.touched[node.id] = node

    # Changing

    def add(self, parent: Node, token: int, origin: str, sampler: Sampler | None = None) -> Node:
        """The parent's child for this token, made if there is none."""
        if child := parent.child(token):
            return child
        child = self._new_node(parent, token, origin, sampler)
        self._record(Edit(child, _ATTACHED, False, True))
        return child

    def add_drawn(self, parent: Node, token: int, figures: Figures, sampler: Sampler, stream: int | None) -> Node:
        """Record a draw. Its stream is then used up at the parent; a greedy walk, which needs none, passes None."""
        node = self.add(parent, token, "drawn", sampler.as_run())
        if stream is not None:
            if not parent.draws and any(child.walks for child in parent.children):
                self.forget_walks(parent)
            self.use_stream(parent, stream)
            self.set(node, "walks", node.walks + 1)
        self.note(node, figures)
        return node

    def extend(self, node: Node, tokens: Sequence[int], origin: str) -> Node:
        """The end of the path of these tokens after the node. What is new of it is one edit, however long."""
        rest, first_new = iter(tokens), self.next_id
        for token in rest:
            node = self.add(node, token, origin)
            if node.id >= first_new:
                break
        head = node
        for token in rest:
            parent, node = node, self._new_node(node, token, origin)
            parent.children.append(node)
            self.touched[node.id] = node
            self.size += 1
            self.runs.reshaped(parent)
        if node is not head and head in self.line:
            self.line.follow(head.depth)
            self._step.after = (self.line.tip, self.cursor)
        return node

    def new_prompt(self, ids: Ids) -> None:
        """Go to the end of this prompt, in an undo step of its own. It may take in tokens that had been walked."""
        self.begin("new prompt")
        self.end_prompt(self.extend(self.root, ids, "prompt"))

    def end_prompt(self, end: Node) -> None:
        self.set(end, "origin", "prompt")
        self.move(end)

    def prune(self, node: Node) -> None:
        """The branch stays in `pruned`, and so in the tree's file, for an undo that may come after a restart."""
        latest = next(reversed(self.pruned.values()), 0)
        self._record(Edit(node, _PRUNED, None, max(time.time(), latest + 0.001)))
        self._remove(node)

    def purge(self, before: float = math.inf) -> None:
        """Drop for good the branches that were pruned before this time, and with them the undo history."""
        for head in [head for head, when in self.pruned.items() if when < before]:
            self._apply(Edit(head, _PRUNED, self.pruned[head], None))
        self.settle()

    def set(self, target: "Node | Tree", field: str, value: Any) -> None:
        """Change a node's `origin`, `scenes` or `Marks`, or the tree's `sampler` or `TreeSettings`."""
        if (old := getattr(target, field)) != value:
            self._record(Edit(target, field, old, value))

    def keep_opening(self, count: int, context: int) -> None:
        """Keep the first `count` tokens in the model's window, which holds `context` tokens.

        That changes what the model sees of any longer text. So this edit, its undo and its redo all drop the figures
        past the context, and walks that reached that far no longer count.
        """
        if count == self.keep:
            return
        self._context = context
        if any(node.walks for node in self._past(context)):
            self.forget_walks(self.root)
        self.set(self, "keep", count)

    def is_longer_than(self, context: int) -> bool:
        """Whether any branch, pruned ones too, has a token that was predicted from only a part of its text."""
        return any(self._past(context))

    def add_bookmark(self, node: Node, label: str) -> None:
        """A label that the node has already stays, before this one."""
        self.set(node, "bookmark", " / ".join(dict.fromkeys(filter(None, [node.bookmark, label]))))

    def use_stream(self, node: Node, stream: int) -> None:
        self.set(node, "draws", max(node.draws, stream + 1))

    # History

    def begin(self, label: str, *, join: bool = False) -> None:
        """Start an undo step; with `join`, go on with the open one if it has this label."""
        if not (join and self._step.label == label and self._step.edits):
            self._step = self._new_step(label)

    def settle(self) -> None:
        """Take the tree as it stands for its starting point, with nothing to undo and nothing worth saving."""
        self._done.clear()
        self._undone.clear()
        self.edited = False
        self.begin("")

    def undo(self) -> str | None:
        """Take back the last step. Where the history ends, pruned branches come back, latest first."""
        if not self._done:
            return self._restore() if self.pruned else None
        step = self._done.pop()
        self._undone.append(step)
        return self._replay(step, [edit.reversed() for edit in reversed(step.edits)], True)

    def redo(self) -> str | None:
        if not self._undone:
            return None
        step = self._undone.pop()
        self._done.append(step)
        return self._replay(step, step.edits, False)

    def _restore(self) -> str:
        """Bring back the last pruned branch. One that has grown in its place since then is merged into it."""
        head, when = next(reversed(self.pruned.items()))
        assert head.parent
        undone, self._undone = self._undone, []
        self.begin("prune")
        if rival := head.parent.child(head.token):
            self._remove(rival)
        self._record(Edit(head, _ATTACHED, False, True))
        self._record(Edit(head, _PRUNED, when, None))
        if rival:
            self._merge(rival, head)
        self.move(head)
        step = self._done.pop()  # which redo plays backwards
        edits = [edit.reversed() for edit in reversed(step.edits)]
        self._undone = [*undone, UndoStep(step.label, step.after, step.before, edits)]
        self.begin("")
        return step.label

    def _merge(self, branch: Node, into: Node) -> None:
        """Copy the branch onto one that starts with the same token."""
        twins = {branch.parent: into.parent or self.root}
        for node in branch.subtree():
            twin = twins[node] = self.add(twins[node.parent], node.token, node.origin, node.sampler)
            if node.scored:
                self.note(twin, Figures(node.logprob, node.rank, node.entropy))
            self.set(twin, "draws", max(twin.draws, node.draws))
            for name in _COUNTS:
                self.set(twin, name, getattr(twin, name) + getattr(node, name))
            if node.origin == "prompt":
                self.set(twin, "origin", "prompt")
            if node.bookmark is not None:
                self.add_bookmark(twin, node.bookmark)
            self.set(twin, "scenes", (*twin.scenes, *node.scenes))

    def forget_walks(self, fork: Node) -> None:
        """Reset the counts of walks below the fork, which are about to be drawn again or no longer hold."""
        for node in islice(fork.subtree(), 1, None):
            for name in _COUNTS:
                self.set(node, name, 0)

    def _past(self, context: int) -> Iterator[Node]:
        return (node for head in (self.root, *self.pruned) for node in head.subtree() if node.depth - 1 > context)

    def _forget_figures(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node.scored:
                node.logprob, node.rank, node.entropy, node.scored = None, None, None, False
                self.touched[node.id] = node
        self.line.forget_figures()
        self.runs.forget_figures()

    def _new_node(self, parent: Node, token: int, origin: str, sampler: Sampler | None = None) -> Node:
        if token not in self.pieces:
            assert self.vocabulary
            self.pieces[token] = self.vocabulary.pieces[token]
        self.next_id += 1
        return Node(self.next_id - 1, parent, token, origin, sampler)

    def _remove(self, node: Node) -> None:
        assert node.parent
        if node in self.line and self.cursor.depth >= node.depth:
            self.cursor = node.parent
        if node.parent.next is node:  # so that undo makes it the way forward again
            self._record(Edit(node.parent, "remembered", node, node))
        self._record(Edit(node, _ATTACHED, True, False))

    def _new_step(self, label: str) -> UndoStep:
        place = (self.line.tip, self.cursor)
        return UndoStep(label, place, place)

    def _replay(self, step: UndoStep, edits: list[Edit], backwards: bool) -> str:
        self.begin("")
        for edit in edits:
            self._apply(edit)
        for node in step.before if backwards else step.after:
            self.move(node)
        self.begin("")
        return step.label

    def _record(self, edit: Edit) -> None:
        if not self._step.edits:
            self._done.append(self._step)
            self._undone.clear()
        self._step.edits.append(edit)
        self._apply(edit)
        self._step.after = (self.line.tip, self.cursor)

    def _apply(self, edit: Edit) -> None:
        self.edited = True
        self.changes += 1
        target = edit.target
        if isinstance(target, Tree):
            setattr(target, edit.field, edit.new)
            if edit.field == "keep":
                self._forget_figures(self._past(self._context))
        elif edit.field == _ATTACHED:
            self._attach(target, edit.new)
        elif edit.field == _PRUNED:
            self._mark_pruned(target, edit.new)
        else:
            setattr(target, edit.field, edit.new)
            if target.attached:
                self.touched[target.id] = target
            if edit.field == "folded":
                self.runs.reshaped(target)
            elif edit.field == "bookmark":
                self.runs.marked(target)
            elif edit.field == "origin":
                for node in target.subtree():
                    node.measure_prompt()
            elif edit.field == "remembered" and target in self.line and edit.new not in self.line:
                self.line.follow(target.depth)

    def _mark_pruned(self, head: Node, when: float | None) -> None:
        self.touched[head.id] = head
        if when is not None:
            self.pruned[head] = when
            return
        del self.pruned[head]
        if not head.attached:
            self.touched.update((node.id, None) for node in head.subtree())

    def _attach(self, node: Node, attach: bool) -> None:
        parent = node.parent
        assert parent
        onward = parent.next
        (parent.link if attach else parent.unlink)(node)
        # The way forward stays as it was, unless it has just been removed.
        wanted = None if onward is node or (parent.children and onward is parent.children[0]) else onward
        if parent.remembered is not wanted:
            parent.remembered = wanted
            self.touched[parent.id] = parent
        if not attach:
            self.runs.reshaped(parent)  # first, so that the run is cut there and need not be worked out anew
        self.runs.reshaped(parent)
        kept = node in self.pruned  # then the file has the branch either way
        for below in node.subtree():
            below.attached = attach
            if not kept:
                self.touched[below.id] = below if attach else None
            self.size += 1 if attach else -1
            if not attach:
                self.runs.forget(below)
        if parent.next is not onward and parent in self.line:
            self.line.follow(parent.depth)
