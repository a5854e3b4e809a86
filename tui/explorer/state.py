"""Everything that is on the screen. Keys change it, on one thread."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from tokenwalk.engine.distribution import Tokens
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.prefix import Prefix
from tokenwalk.engine.sampling.candidates import Candidates
from tokenwalk.engine.sampling.declaration import Faulty
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text, Trace
from tokenwalk.engine.text.numbers import NOTATIONS, chance
from tokenwalk.engine.text.turns import Turn, turns_of
from tokenwalk.engine.tree.fan import Fan
from tokenwalk.engine.tree.navigation import scenes_of
from tokenwalk.engine.tree.node import Node, Scene
from tokenwalk.engine.tree.outline import Spot
from tokenwalk.engine.tree.runs import Run
from tokenwalk.engine.tree.traffic import TrafficOf, counted_traffic
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.load import Choice
from tokenwalk.models.model import Identity
from tokenwalk.models.text.vocabulary import Vocabulary
from tokenwalk.tui.explorer import keymap as keys
from tokenwalk.tui.explorer import views
from tokenwalk.tui.explorer.session import Session

_JOINING = ("draw", "less", "more", "help", "palette", "notation", "export", "copy")  # these go on with an undo step


class Host(Protocol):
    """What the explorer needs from the terminal."""

    def repaint(self, *, urgent: bool = True) -> None: ...
    def look(self) -> None: ...
    def leave(self) -> None: ...
    def fault(self, error: Exception) -> None: ...
    def copy_to_clipboard(self, text: str) -> None: ...
    async def run_outside(self, command: list[str]) -> int: ...


class Filter(NamedTuple):
    title: str
    tokens: Tokens
    healing: bool = False  # the next token is to be one of these


@dataclass
class Here:
    """What holds only for one place of the cursor under one model and kept opening; dropped when any changes."""

    node: Node
    model: Identity
    keep: int
    highlight: int = 0
    top: int = 0  # the first candidate in view
    filter: Filter | None = None
    candidates: Candidates | None = None
    previews: dict[int, bytes] = field(default_factory=dict)  # by candidate: where it leads
    spot: Spot | None = None  # the Tree pane's highlight, once it has been moved


class ForkFigures(NamedTuple):
    """What the model and a sampler say of the place after a node."""

    sampler: Sampler
    fan: Fan | None  # None where the model knows nothing, as off a recording's own text


@dataclass(frozen=True)
class Showing:
    """The scene in view."""

    index: int
    count: int
    scene: Scene


@dataclass
class Notes:
    """What holds only for one tree under one model and kept opening."""

    tree: Tree
    model: Identity
    keep: int
    anchor: Node | None = None  # the other end of the selected span
    pinned: Node | None = None
    verdicts: dict[Node, str | None] = field(default_factory=dict)  # the stage that would have removed each token
    allowed: dict[Node, float | None] = field(default_factory=dict)  # the log of the share that a constraint allowed
    judge: Sampler | None = None  # the settings behind those verdicts
    overlays: dict[type, Any] = field(default_factory=dict)  # those that keep their contents when closed
    forks: dict[Node, ForkFigures] = field(default_factory=dict)
    traffic_of: TrafficOf = field(default_factory=lambda: counted_traffic)  # weighed, after a count that could be
    counted_with: Sampler | None = None  # the sampler of the last run of many walks
    opened: dict[Node, int] = field(default_factory=dict)  # forks that list this many branches, and not the usual few
    scene: Showing | None = None
    foreign: set[Node] = field(default_factory=set)  # the branches that lead from that scene to others
    reworded: bool = False  # whether an edit has led away from the last scene's prompt
    put_away: Showing | None = None  # the last scene whose note was dismissed, from which a talk goes on
    turns: tuple[Node, list[Turn]] | None = None  # of the branch with this tip


class Detour(NamedTuple):
    """A view whose row has been handed to another action, and where the cursor stood until then."""

    view: Modal
    tree: Tree
    tip: Node
    cursor: Node


class Panes(NamedTuple):
    """In the order in which Tab visits them."""

    prompt: Pane
    tree: Pane
    candidates: Pane
    sampler: Pane


@dataclass
class InView:
    """What the panes last showed, which is what the model is asked about first."""

    depths: tuple[int, int] = (0, 0)  # of the first and last token of the text
    runs: list[Run] = field(default_factory=list)  # off the current branch
    forks: list[Node] = field(default_factory=list)


class Explorer:
    def __init__(self, session: Session, keymap: Keymap, host: Host, panes: Panes, new_sampler: Sampler) -> None:
        self.session, self.runner, self.keymap, self.host = session, session.runner, keymap, host
        self.new_sampler = new_sampler  # the settings that a new tree starts with
        self.panes = panes
        self.focus = panes.candidates
        self.in_view = InView()
        self.control = "temperature"  # the sampler's setting that - and + adjust
        self.zoomed = False
        self.overlays: list[Modal] = []
        self.detours: list[Detour] = []
        self.home: Modal | None = None  # the list of cases, to which Esc leads once there is nothing else to end
        self.aside: Modal | None = None  # help, opened while other keys wait for the model
        self.notation = NOTATIONS[0]
        self.colouring = "probability"
        self.by_sampler = False
        self.has_offered_prose = False  # the writer's sampler, which the story offers once
        self.cases_file = "cases.jsonl"  # the table that a case was last kept in
        self.query = ""  # the text last looked for
        self.drafts: dict[tuple[str, str], str] = {}
        self.second_model: tuple[Choice, Predictor] | None = None  # the one last compared with
        self.message, self.message_style = "", ""
        self.trouble: str | None = None  # why the model gave no answer here
        self.job: asyncio.Task[Any] | None = None  # long work, which any key stops
        self.activity = ""  # what the job is doing
        self.keys_waiting = 0
        self.take_stop_key: Callable[[], bool] = lambda: False  # uses up a key that was pressed ahead
        self._here = Here(self.tree.cursor, self.tree.model, self.tree.keep)
        self._notes = Notes(self.tree, self.tree.model, self.tree.keep)

    @property
    def tree(self) -> Tree:
        return self.session.tree

    @property
    def vocabulary(self) -> Vocabulary:
        assert self.session.predictor
        return self.session.predictor.vocabulary

    @property
    def _basis(self) -> tuple[Identity, int]:
        """What every probability depends on, besides the text."""
        return self.tree.model, self.tree.keep

    @property
    def here(self) -> Here:
        if self._here.node is not self.tree.cursor or (self._here.model, self._here.keep) != self._basis:
            self._here = Here(self.tree.cursor, self.tree.model, self.tree.keep)
        return self._here

    @property
    def notes(self) -> Notes:
        if self._notes.tree is not self.tree or (self._notes.model, self._notes.keep) != self._basis:
            old, self._notes = self._notes, Notes(self.tree, self.tree.model, self.tree.keep)
            if old.tree is self.tree:  # an edit of the prompt moves the kept opening, which only figures depend on
                new = self._notes
                new.scene, new.put_away, new.foreign, new.pinned = old.scene, old.put_away, old.foreign, old.pinned
                new.reworded, new.counted_with = old.reworded, old.counted_with
                new.overlays = {kind: view for kind, view in old.overlays.items() if isinstance(view, views.Modal)}
        if self._notes.judge != self.tree.sampler:
            self._notes.judge, self._notes.verdicts, self._notes.allowed = self.tree.sampler, {}, {}
        return self._notes

    @property
    def overlay(self) -> Modal | None:
        return self.aside or (self.overlays[-1] if self.overlays else None)

    @property
    def telling_story(self) -> bool:
        """Whether the screen has the writer's layout, which is the Prompt pane zoomed."""
        return self.zoomed and self.focus is self.panes.prompt

    @property
    def can_go_home(self) -> bool:
        notes, is_plain = self.notes, self.focus is self.panes.candidates and not self.zoomed
        return bool(self.home) and is_plain and not (self.overlays or notes.anchor or notes.scene or self.here.filter)

    @property
    def target(self) -> Node:
        """What a key acts on: the highlighted row of the open view, or else the cursor."""
        node = self.overlays[-1].highlighted(self) if self.overlays else None
        return node if node and node.attached else self.tree.cursor

    def follow_scene(self) -> None:
        """After the tree's scenes may have changed: renumber the one in view, or put it away if it is gone."""
        notes = self.notes
        for name, showing in (("scene", notes.scene), ("put_away", notes.put_away)):
            if showing:
                scenes = [scene for _, scene in scenes_of(self.tree)]
                same = [at for at, scene in enumerate(scenes) if replace(showing.scene, number=scene.number) == scene]
                index = showing.index if showing.index in same else next(iter(same), None)
                setattr(notes, name, None if index is None else Showing(index, len(scenes), scenes[index]))
                if index is None and 0 < showing.index <= len(scenes):  # the talk goes on from the one before it
                    notes.put_away = Showing(showing.index - 1, len(scenes), scenes[showing.index - 1])

    def put_scene_away(self) -> None:
        self.notes.scene, self.notes.put_away = None, self.notes.scene or self.notes.put_away

    def foreign_branches(self) -> set[Node]:
        """Those that the scene in view leaves out. One that the cursor enters is shown from then on."""
        notes, tree = self.notes, self.tree
        if notes.scene is None:
            return set()
        notes.foreign -= {node for node in notes.foreign if node.depth <= tree.cursor.depth and node in tree.line}
        return notes.foreign

    def conceals(self, part: str) -> bool:
        """Whether the scene in view hides "tree", "sampler" or "entropy", which a lesson has yet to explain."""
        showing = self.notes.scene
        if showing is None or self.focus is getattr(self.panes, part, None):
            return False
        return part in showing.scene.view.get("hide", "").split()

    def ids(self) -> Prefix:
        """The text before the cursor, as the model gets it."""
        return self.tree.line.prefix(self.tree.cursor) or Prefix.of([self.vocabulary.start])

    def text(self) -> Text:
        return Text(self.ids(), max(self.tree.cursor.prompt_length, 1), self.tree.case)

    def hidden(self) -> range:
        """The indices of the tokens that the model no longer sees from the cursor."""
        predictor, tree = self.session.predictor, self.tree
        return predictor.hidden(tree.cursor.depth, tree.line.ids[0]) if predictor and tree.cursor.parent else range(0)

    def turns(self) -> list[Turn]:
        """The current branch as a conversation; none if it is not one."""
        notes, line = self.notes, self.tree.line
        if self.session.predictor and (notes.turns is None or notes.turns[0] is not line.tip):
            notes.turns = (line.tip, turns_of(self.vocabulary, line.ids))
        return notes.turns[1] if notes.turns else []

    def start(self, *, grow: bool = False) -> Node:
        """The node that the next token goes under. At the very start that is the one for an empty prompt."""
        tree = self.tree
        if tree.cursor.parent:
            return tree.cursor
        token = self.vocabulary.start
        return tree.add(tree.root, token, "prompt") if grow else tree.root.child(token) or tree.root

    def candidates(self) -> Candidates | None:
        """Those for the cursor's place under the current settings; None until the model has answered."""
        here, predictor = self.here, self.session.predictor
        if predictor is None:
            return None
        if self.tree.sampler.faults:  # a user's own stage has failed
            self.session.conform()
        known, only = here.candidates, here.filter.tokens if here.filter else None
        if known and known.trace.sampler == self.tree.sampler:
            trace = known.trace
        elif distribution := known.trace.distribution if known else predictor.cached(self.ids()):
            if not distribution.seen:
                return None
            try:
                trace = Trace(distribution, self.tree.sampler, self.text())
            except Faulty:  # the next call switches the stage off, and says so
                return self.candidates()
        else:
            return None
        if not known or known.trace is not trace or known.by_sampler != self.by_sampler or known.only is not only:
            here.candidates = Candidates(trace, by_sampler=self.by_sampler, only=only)
        return here.candidates

    async def await_candidates(self) -> Candidates:
        while (candidates := self.candidates()) is None:
            (await self.runner.distribution(self.ids())).check()
        self.trouble = None
        return candidates

    def highlighted(self, candidates: Candidates) -> int | None:
        return candidates.token(min(self.here.highlight, candidates.count - 1)) if candidates.count else None

    def set_sampler(self, sampler: Sampler) -> None:
        self.session.check(sampler)
        self.tree.begin("sampler change", join=True)
        if sampler.constraints or self.tree.sampler.constraints:
            self.here.previews.clear()
        self.tree.set(self.tree, "sampler", sampler)

    def show(self, logprob: float | None) -> str:
        return chance(logprob, self.notation)

    async def perform(self, action: Action) -> None:
        if action.needs == "model" or (action.needs == "tree" and self.session.prompt):
            await self.session.ready()
        if action.id not in _JOINING:
            self.tree.begin(action.id.replace("-", " "))
        if self.overlays and action.id in keys.ON_A_ROW:
            self.detours.append(Detour(self.overlays[-1], self.tree, self.tree.line.tip, self.tree.cursor))
            self.tree.move(self.target)
        await keys.finished(action.run(self))

    def end_detours(self, *, back: bool) -> None:
        """Where a row's action is over: go `back` to the view as it was, or else close it and stay in the new place."""
        while self.detours and self.detours[-1].view not in self.overlays[:-1]:
            view, tree, tip, cursor = self.detours.pop()
            if view in self.overlays and back and tree is self.tree and tip.attached:
                tree.move(tip)
                tree.move(cursor)
            elif view in self.overlays:
                tip, cursor = self.tree.line.tip, self.tree.cursor
                self.close(view)
                self.tree.move(tip)
                self.tree.move(cursor)

    def say(self, message: str, style: str = "") -> None:
        self.message, self.message_style = message, style

    def open(self, overlay: Modal) -> None:
        self.overlays.append(overlay)
        overlay.opened(self)

    def reopen(self, kind: type[Modal]) -> None:
        """Open the overlay as it was left in this tree."""
        self.open(self.notes.overlays.setdefault(kind, kind()))

    def close(self, overlay: Modal) -> None:
        if overlay is self.aside:
            self.aside = None
        elif overlay in self.overlays:
            self.overlays.remove(overlay)
            overlay.closed(self)

    def close_views(self) -> None:
        while self.overlays:
            self.close(self.overlays[-1])

    def progressed(self, activity: str) -> None:
        """Long work has changed something: save it, and show it when the link has room."""
        self.activity = activity
        self.session.autosave.sync()
        self.host.repaint(urgent=False)

    async def stoppable(self, activity: str, work: Coroutine[Any, Any, Any]) -> bool:
        """Run long work until it ends or a key stops it. True if it ended by itself."""
        self.job = job = asyncio.create_task(work)
        self.activity = activity
        self.host.repaint()
        try:
            await asyncio.wait([job])
        finally:
            job.cancel()
            self.job, self.activity = None, ""
        if not job.cancelled():
            job.result()
        return not job.cancelled()


Action = keys.Action[Explorer]
Keymap = keys.Keymap[Explorer]
View = views.View[Explorer]
Pane = views.Pane[Explorer]
Modal = views.Modal[Explorer]
