"""The Tree pane, zoomed: the current branch as a trunk of sentences, with the others at their forks."""

import math
from collections.abc import Sequence
from itertools import accumulate

from tokenwalk.engine.inference.scoring import total
from tokenwalk.engine.text.numbers import brief, chance, counted
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.outline import Outline, OutlineEntry, Spot, likeliest_runs
from tokenwalk.engine.tree.runs import Run
from tokenwalk.engine.tree.traffic import counted_traffic
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.fans import fans_for_a_frame
from tokenwalk.tui.explorer.state import Explorer, View
from tokenwalk.tui.explorer.views import FAR, Preview
from tokenwalk.tui.panes.branches import STAYING, marks, path_foot, run_text
from tokenwalk.tui.panes.weights import band
from tokenwalk.tui.terminal.rows import Box, Row, bar, fit, scrolled, spread, styled, token_label, width_of, wrapped

_TEXT = 40  # cells that a row's text has at least, however far it is indented
_STEP = 4  # cells for each step in from the trunk
_WIDE, _WIDER = 90, 120  # cells, from which there is room for the sampler and the walks, and for the logprob
_BAR, _LOGPROB = 6, 11
_FOLLOWED = 60  # tokens, for which a folded row follows its likeliest branches
_GHOSTLY = math.log(0.01)  # a token that nobody took is listed only if the model gave it this much


class _Columns:
    """The widths of the figures. One that would be empty in all of these rows is left out, and has 0."""

    def __init__(self, ui: Explorer, width: int, entries: Sequence[OutlineEntry] = ()) -> None:
        wide = width >= _WIDE
        heads = [entry.spot.node for entry in entries if entry.spot.kind == "branch"]
        self.model = {"1 in N": 13}.get(ui.notation, 11)
        self.sampler = (9 if ui.notation == "percent" else self.model) if wide and ui.tree.sampler.active else 0
        self.most_walks = max((counted_traffic(head).total for head in heads if head.depth > 1), default=0)
        has_walks = self.most_walks > 1 or any(head.passed or head.failed for head in heads)
        self.walks = max(8, 1 + max(len(_fares(ui, head)) for head in heads)) if has_walks else 0
        self.band = _BAR + 1 if has_walks and width >= 70 else 0
        self.logprob = _LOGPROB if width >= _WIDER else 0
        self.bar = _BAR + 1 if width >= 50 and (wide or not self.band) else 0

    @property
    def right(self) -> int:
        return self.logprob + self.walks + self.band + self.sampler + self.model + self.bar


class OutlineView(View):
    about = (
        "Outline: every branch. The ● rows, read downward, are the current text. Each `or` under one is an alternative "
        "to it, and a faint one is a likely token that nobody took. +3 counts folded branches, and ★ is a bookmark.\n"
        "The figure is the model's chance of a row's first token. `walks` counts the drawn walks that went that way, "
        "and `passed` those that met the check. `sampler` is the chance to be drawn, and `logprob` is the whole row's."
    )

    def __init__(self) -> None:
        self._size = (76, 7)
        self._top: tuple[Spot, int] | None = None  # the first line in view: its row, and which of that row's lines
        self._spots: list[Spot] = []  # by line, for clicks

    def _deepest(self, ui: Explorer, width: int) -> int:
        return 1 + (width - _Columns(ui, width).right - _TEXT) // _STEP

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        self._size = (width, height)
        entries, index = self._entries(ui, height)
        columns = _Columns(ui, width, entries)
        lines = {index: self._lines(ui, entries[index], columns, width, _tallest(height), chosen=True)}
        spare = height - len(entries) - len(lines[index]) + 1
        for at in sorted(range(len(entries)), key=lambda at: abs(at - index))[1:] if spare > 0 else ():
            lines[at] = self._lines(ui, entries[at], columns, width, 2 if spare > 0 else 1)  # whole sentences first
            spare -= len(lines[at]) - 1
        places = [(at, line) for at in range(len(entries)) for line in range(len(lines.get(at, [[]])))]
        top = self._scrolled(ui, entries, places, index, len(lines[index]))
        shown = places[top : top + height]
        rows = [(lines.get(at) or self._lines(ui, entries[at], columns, width, 1))[line] for at, line in shown]
        self._spots = [entries[at].spot for at, _ in shown]
        heads = [spot.node for spot in dict.fromkeys(self._spots) if spot.kind == "branch"]
        others = (entries[at] for at, _ in shown if entries[at].lasts and entries[at].spot.kind == "branch")
        ui.in_view.runs = [run for entry in others for run in self._runs(ui, entry)]
        ui.in_view.forks = [head.parent for head in reversed(heads) if head.parent and head.parent.parent]
        spot, logprob = entries[index].spot, entries[index].logprob
        end = self._runs(ui, entries[index])[-1].end if spot.kind == "branch" else spot.node
        foot = path_foot(ui, end, logprob if spot.kind == "ghost" else 0.0)
        beyond = ("↑" if top > 0 else "") + ("↓" if top + height < len(places) else "")
        foot = [(f"more {beyond}" + " · " * bool(foot), "accent"), *foot] if beyond else foot
        return Box("Tree: outline", rows, (), foot, _headings(ui, columns, width) if len(entries) > 1 else ())

    def _entries(self, ui: Explorer, reach: int) -> tuple[list[OutlineEntry], int]:
        """The rows around the highlighted one, and its index."""
        tree, (width, height) = ui.tree, self._size
        outline = Outline(tree, max(height - 3, 3), ui.notes.opened)
        outline.fill(height - _tallest(height) + 1, self._deepest(ui, width), lambda fork: _likely(ui, fork))
        own = tree.runs.of(tree.cursor)
        if (spot := ui.here.spot) and spot.node.attached:
            entries = outline.around(_beside(ui, spot), reach)
            if found := [at for at, entry in enumerate(entries) if entry.spot == spot]:
                return entries, found[0]
        ui.here.spot = None
        entries = outline.around(own, reach)
        return entries, [entry.spot for entry in entries].index(Spot("branch", own.head))

    def _scrolled(
        self, ui: Explorer, entries: list[OutlineEntry], places: list[tuple[int, int]], index: int, tall: int
    ) -> int:
        """The first line to show. It moves as little as it can, but shows the alternatives at the cursor."""
        height, named = self._size[1], [(entries[at].spot, line) for at, line in places]
        top = named.index(self._top) if self._top in named else index + tall - height
        if not ui.here.spot:
            trunk = [at for at in range(index + 1, len(entries)) if not entries[at].lasts]
            at_fork = ui.tree.runs.of(ui.tree.cursor).end is ui.tree.cursor
            last = [*trunk, len(entries), len(entries)][at_fork] - 1
            top = scrolled(top, last + tall - 1, height, len(places))
        top = scrolled(scrolled(top, index + tall - 1, height, len(places)), index, height, len(places))
        self._top = named[top]
        return top

    def _runs(self, ui: Explorer, entry: OutlineEntry) -> list[Run]:
        """Those whose text a branch's row shows. A folded row goes on by its likeliest branches."""
        run = ui.tree.runs.of(entry.spot.node)
        return likeliest_runs(ui.tree, run, _FOLLOWED) if entry.hidden else [run]

    def _lines(
        self, ui: Explorer, entry: OutlineEntry, columns: _Columns, width: int, most: int, *, chosen: bool = False
    ) -> list[Row]:
        """The row in at most `most` lines."""
        spot, hidden = entry.spot, entry.hidden
        guide, under = _guides(entry)
        runs = self._runs(ui, entry) if spot.kind == "branch" else []
        figures = _figures(ui, entry, runs, columns)
        room, after = width - width_of(figures) - width_of(guide), Row()
        if runs:
            after = marks(runs, max(hidden - 1, 1) if hidden else 0, room // 3)
            text = run_text(ui, runs[0], room * most - width_of(after) - 8 * (most - 1), runs[1:])
            text += "…" if entry.lasts and runs[-1].end.children else ""
            style = "" if entry.lasts else "bold" if spot.node.depth <= ui.tree.cursor.depth else "bold dim"
        elif spot.kind == "ghost":
            piece = ui.vocabulary.pieces[spot.token]
            text, style = token_label(piece.removeprefix(b" ") or piece), "faint italic"
        else:
            text, style = f"{counted(hidden, 'more branch')}…", "faint"
        texts = [row[0][0] for row in wrapped(text, room - width_of(after))] if most > 1 else [text]
        texts = [*texts[: most - 1], " ".join(texts[most - 1 :])] if len(texts) > most > 1 else texts or [""]
        lines = []
        for number, line in enumerate(texts):
            ending = after if number == len(texts) - 1 else []
            body = fit([(line, style)], min(width_of([(line, "")]), room - width_of(ending)))
            body = styled(body, "reverse") if chosen and not ui.overlay else body
            lines.append(spread([*(under if number else guide), *body, *ending], [] if number else figures, width))
        return lines

    def move(self, ui: Explorer, rows: int) -> None:
        """The cursor follows along the trunk. On any other row it waits, so that the rows stay as they are."""
        tree = ui.tree
        if abs(rows) >= FAR:
            self._go(ui, Spot("branch", tree.runs.of(tree.root if rows < 0 else tree.line.tip).head))
        else:
            entries, index = self._entries(ui, abs(rows) + 1)
            self._go(ui, entries[max(min(index + rows, len(entries) - 1), 0)].spot)

    def _go(self, ui: Explorer, spot: Spot) -> None:
        tree = ui.tree
        if spot.kind == "branch" and spot.node in tree.line:
            tree.move(tree.runs.of(spot.node).end)
            ui.here.spot = None
        else:
            ui.here.spot = spot

    def preview(self, ui: Explorer) -> Preview | None:
        spot = ui.here.spot
        if spot is None or spot.kind == "more":
            return None
        if spot.kind == "ghost":
            return Preview(spot.node, ui.vocabulary.pieces[spot.token])
        nodes = [node for run in self._highlighted_runs(ui) for node in run.nodes[:2000]]
        return Preview(spot.node.parent or spot.node, ui.tree.spell(nodes))

    def takes(self, ui: Explorer, id: str | None) -> bool:
        """A key that acts on the tree acts on the highlighted row."""
        spot, tree = ui.here.spot, ui.tree
        if spot is None or id is None or id in STAYING or not spot.node.attached:
            return False
        tree.begin("take")
        if spot.kind == "branch":
            self._enter(ui, whole=id not in ("prune", "fold"))
        elif id != "take":
            return id in ("prune", "fold")  # there is no branch to act on
        elif spot.kind == "ghost":
            tree.move(tree.add(spot.node, spot.token, "picked"))
        else:
            shown = ui.notes.opened.get(spot.node, max(self._size[1] - 3, 3))
            others = [child for child in tree.runs.ranked(spot.node)[: shown + 2] if child not in tree.line]
            ui.notes.opened[spot.node], ui.here.spot = (
                2 * shown + 20,
                Spot("branch", others[min(shown, len(others) - 1)]),
            )
        return id == "take"

    def _enter(self, ui: Explorer, *, whole: bool) -> None:
        """Take the cursor to the highlighted row: to the end of its `whole` text, or else to its first fork."""
        if runs := self._highlighted_runs(ui):
            ui.tree.move(runs[-1].end)
            ui.tree.move(runs[-1 if whole else 0].end)

    def _highlighted_runs(self, ui: Explorer) -> list[Run]:
        entries, index = self._entries(ui, 1)
        return self._runs(ui, entries[index]) if ui.here.spot and ui.here.spot.kind == "branch" else []

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        if y >= len(self._spots) or not (spot := self._spots[y]).node.attached:
            return None
        self._go(ui, spot)
        return Key(ui.keymap.key("take")) if ui.here.spot else None


def _tallest(height: int) -> int:
    return 1 if height < 3 else 2 if height < 16 else 4


def _beside(ui: Explorer, spot: Spot) -> Run:
    """The run of the trunk at whose fork the row hangs."""
    tree, node = ui.tree, spot.node
    while node not in tree.line:
        fork = tree.runs.of(node).head.parent
        assert fork
        node = fork
    return tree.runs.of(node.next if node.next and tree.runs.is_open(node) else node)


def _run_logprob(ui: Explorer, run: Run) -> float | None:
    """Of what it adds to the prompt."""
    after = max(run.head.depth - 1, run.end.prompt_length)
    if run.end in ui.tree.line:
        return ui.tree.line.total(after, run.end.depth).logprob
    if after < run.head.depth:
        return run.logprob
    logprobs = [node.logprob for node in run.nodes[after - run.end.depth :]]
    return None if None in logprobs else sum(filter(None, logprobs))


def _guides(entry: OutlineEntry) -> tuple[Row, Row]:
    """What stands before a row's text, and before any further lines of it."""
    if not entry.lasts:
        return [("● ", "accent")], [("  ", "")]
    stem = "".join("    " if last else "│   " for last in entry.lasts[:-1])
    joint, below = ("└ ", "  ") if entry.lasts[-1] else ("├ ", "│ ")
    word = "   " if entry.first else "or "
    return [(stem + joint + word, "faint")], [(stem + below + "   ", "faint")]


def _figures(ui: Explorer, entry: OutlineEntry, runs: list[Run], columns: _Columns) -> Row:
    """Nothing for a row that starts a text, which then has the whole width."""
    (kind, node, token), logprob = entry.spot, entry.logprob
    fork, token = (node.parent, node.token) if kind == "branch" else (node, token)
    if kind == "more" or fork is None or fork.parent is None:
        return []
    model, known = brief(logprob, ui.notation), ui.notes.forks.get(fork)
    sampled = known.fan.logprob(token) if known and known.fan and known.sampler == ui.tree.sampler else None
    drawn = "" if sampled is None else "removed" if sampled == -math.inf else brief(sampled, ui.notation)
    thick = band(ui.notes.traffic_of(node).share_of(columns.most_walks), _BAR, _BAR) if runs and columns.band else []
    share = 0 if logprob is None else math.exp(logprob)
    style = "faint" if kind == "ghost" else ""

    def cell(text: str, size: int, style: str) -> Row:
        return fit([(text.rjust(size), style)], size) if size else []

    row = [
        *cell(_row_logprob(ui, runs) if columns.logprob else "", columns.logprob, "faint"),
        *cell(_fares(ui, node) if runs else "", columns.walks, ""),
        *(fit([(" ", ""), *thick], columns.band) if columns.band else []),
        *cell(drawn, columns.sampler, style),
        *cell(model, columns.model, style),
        *cell(" " + bar(max(share, 1 / 8 / _BAR) if share else 0, _BAR), columns.bar, style or "accent"),
    ]
    while row and not row[0][0].strip():  # empty cells go to the text
        del row[0]
    return [("  " + row[0][0].lstrip(), row[0][1]), *row[1:]]


def _fares(ui: Explorer, node: Node) -> str:
    """How many walks went this way or, with a check, how many of those judged passed it."""
    if ui.tree.checks and (judged := node.passed + node.failed):
        return f"{node.passed}/{judged}"
    if not node.walks:
        return ""
    return f"?/{node.walks}" if ui.tree.checks else f"{node.walks:,}"


def _likely(ui: Explorer, fork: Node) -> list[tuple[int, float]]:
    """The model's likeliest tokens at the fork, with their logprobs."""
    if (fan := fans_for_a_frame(ui)(fork)) is None:
        return []
    top = ((token, fan.distribution.logprob(token)) for token in fan.distribution.top(12))
    return [(token, logprob) for token, logprob in top if logprob is not None and logprob >= _GHOSTLY]


def _row_logprob(ui: Explorer, runs: list[Run]) -> str:
    if not runs or runs[-1].end.origin == "prompt":
        return ""
    return chance(total(_run_logprob(ui, run) for run in runs).logprob, "logprob")


def _headings(ui: Explorer, columns: _Columns, width: int) -> list[tuple[int, str]]:
    sizes = (columns.logprob, columns.walks, columns.band, columns.sampler, columns.model)
    names = ("logprob", "passed" if ui.tree.checks else "walks", "", "sampler", "chance")
    ends = accumulate(sizes, initial=width - columns.right)
    return [(end, name) for end, size, name in zip(list(ends)[1:], sizes, names, strict=True) if size and name]
