"""Where a reply's outcome was settled: the chance of passing the tree's check, as a strip under its tokens."""

from dataclasses import replace
from itertools import takewhile

from tokenwalk.engine import limits
from tokenwalk.engine.jobs.blame.job import SPARE_TOKENS, Blamed, BlameJob
from tokenwalk.engine.jobs.blame.result import Blame
from tokenwalk.engine.stats.rates import percent
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.planting import forget_verdicts
from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.jobs import Running, case_at
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Overlay
from tokenwalk.tui.overlays.table import spelled
from tokenwalk.tui.overlays.why import WhyQuestion
from tokenwalk.tui.terminal.cells import cell_len, padded
from tokenwalk.tui.terminal.rows import Box, Row, prose, tail, token_label, wrapped

_WIDEST = 12  # cells of a token


async def blame(ui: Explorer, n: int | None = None) -> bool:
    """Blame all that follows the prompt on the current branch. Return whether the search ran to its end.

    Its walks have the same length as those that the tree counts.
    """
    tree = ui.tree
    start = tree.line.at(tree.line.tip.prompt_length)
    reply = list(takewhile(lambda node: node.token not in tree.ends, tree.line.nodes[start.depth :]))
    if not reply:
        raise InputError(f"There is no reply after the prompt; {ui.keymap.name('walks')} draws some to choose from.")
    length = tree.max_tokens or (None if ui.turns() else limits.DEFAULT_LENGTH)
    if length is not None and length < len(reply):
        tree.set(tree, "max_tokens", length := len(reply) + SPARE_TOKENS)
        forget_verdicts(tree, start)
        ui.session.notices.append(f"The reply is longer than the walks were, so their length is now {length:,} tokens.")
    case = replace(case_at(ui, start), max_tokens=length)
    job = BlameJob.of(n=n)
    running = Running(job, subject=Blamed(case, tuple(node.token for node in reply)))
    view: BlameView | None = None

    def show() -> None:
        nonlocal view
        if view:
            view.update(ui, running.result)
        elif running.whole or any(rate.n for rate in running.result.rates):
            ui.open(view := BlameView([start, *reply], running.result, job.n))

    running.on_result = show
    await running.until_a_key(ui)
    if not view:
        ui.say("Stopped before anything was measured.")
    return running.whole


class BlameView(Overlay):
    """It has a column for the prompt, and one for each stretch of the reply that ends at a measured place."""

    place = "side"
    about = (
        "The chance of passing the check after the prompt, and along the reply. Each figure comes from walks that go "
        "on from there. A long reply is searched by sentence with few walks, and then by token in the sentence that "
        "decided.\nA token or a sentence is said to have decided it only if luck cannot explain the move."
    )

    def __init__(self, nodes: list[Node], result: Blame, n: int) -> None:
        """`nodes` are the prompt's last token and the reply's."""
        self._nodes, self.result, self._n = nodes, result, n
        self._columns = [range(0)]
        self._at = self._first = 0  # the chosen column, and the first in view

    def opened(self, ui: Explorer) -> None:
        self.update(ui, self.result)

    def update(self, ui: Explorer, result: Blame) -> None:
        """Show a newer result of the same search. At its end, go to what decided."""
        self.result, self._columns = result, [range(0), *result.stretches()]
        found = result.decisive_tokens or (result.partial and result._suspect) or range(0)
        self._at = sum(column.stop <= found.stop for column in self._columns) - 1
        if not result.partial:
            self.move(ui, 0)

    async def shown_result(self, ui: Explorer) -> Blame:
        return self.result

    def highlighted(self, ui: Explorer) -> Node:
        return self._nodes[self._columns[self._at].stop]

    def question(self, ui: Explorer) -> WhyQuestion:
        """Ask about the chosen tokens and any token that would have changed the outcome, or else the whole reply."""
        nodes, decisive, instead = self._nodes, self.result.decisive, self.result.instead
        stretch, rival = self._columns[self._at] or range(len(nodes) - 1), (instead.id,) if instead else ()
        if self._at and stretch.stop == decisive == len(nodes) - 1:  # it was decided by ending there
            ends = (child.token for child in nodes[-1].children if child.token in ui.vocabulary.ends)
            return WhyQuestion(nodes[-1], (next(ends, ui.vocabulary.end),), rival, of_the_prompt=True)
        tokens = tuple(nodes[index + 1].token for index in stretch)
        is_decisive = self._at > 0 and stretch.start == decisive
        return WhyQuestion(nodes[stretch.start], tokens, rival if is_decisive else (), of_the_prompt=True)

    def rows_wanted(self, ui: Explorer, width: int) -> int:
        return 9

    def move(self, ui: Explorer, rows: int) -> None:
        self._at = max(min(self._at + rows, len(self._columns) - 1), 0)
        ui.tree.move(self.highlighted(ui))

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        result, columns, rates = self.result, self._columns, self.result.rates
        head = wrapped("".join(spelled(ui, result.conclusion())), width, "bold")[:3]
        levels = max(min(height - len(head) - 2, 6), 1)
        near = range(max(self._at - width, 0), min(self._at + width, len(columns)))
        labels = {at: self._label(columns[at]) for at in near}
        sizes = {at: min(max(cell_len(label), 4), _WIDEST) + 1 for at, label in labels.items()}
        self._scroll(sizes, width)
        rows: list[Row] = [[] for _ in range(levels + 2)]
        beyond = "←" if self._first else ""
        for at in range(self._first, near.stop):
            size, rate = sizes[at] - 1, rates[columns[at].stop]
            if (width := width - size - 1) < 0:
                beyond += "→"
                break
            style = "warning" if columns[at].stop - 1 in result.decisive_tokens else "accent"
            cells = [(padded(labels[at], size), "reverse" if at == self._at else "")]
            cells += [(block * size, style) for block in (_bar(rate.share, levels) if rate.n else " " * levels)]
            cells.append(((percent(rate.share) if rate.n else "?").ljust(size), ""))
            for row, cell in zip(rows, cells, strict=True):
                row += [cell, (" ", "")]
        rate = rates[columns[self._at].stop]
        figure = f"{rate.rate} of {rate.n:,} walks pass" if rate.n else "not measured"
        foot = [(f"more {beyond} · " if beyond else "", "accent"), (f"after {labels[self._at]:.20}, {figure}", "")]
        where = "after each token" if result.by == "token" else "along the reply"
        return Box(f"Blame: the chance of passing {where}", [*head, *rows], (), foot)

    def _scroll(self, sizes: dict[int, int], width: int) -> None:
        """Choose the first column so that the chosen one and its neighbours fit, and no room is wasted."""

        def fits(first: int) -> bool:
            return sum(sizes.get(at, 0) for at in range(first, self._at + 2)) <= width

        self._first = min(max(self._first, min(sizes)), max(self._at - 1, 0))
        while self._first - 1 in sizes and fits(self._first - 1):
            self._first -= 1
        while not fits(self._first):
            self._first += 1

    def _label(self, column: range) -> str:
        if len(column) > 1:
            return tail(prose(self.result.text_of(column).strip().encode()), _WIDEST)
        return token_label(self.result.tokens[column.start].bytes) if column else "prompt"

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        other = self.result.instead
        take = [("enter", f"take {token_label(other.bytes):.14} instead")] if other else []
        return [*take, (ui.keymap.key("why"), "why"), ("right", "along"), ("+", "more walks")]

    def advice(self, ui: Explorer) -> str:
        if self.result.partial:
            return "" if ui.job else "Stopped early: these figures hold, but the search did not end."
        return next(self.result.remarks(), "")

    async def key(self, ui: Explorer, key: Key) -> None:
        decisive, instead = self.result.decisive, self.result.instead
        if rows := {"back": -1, "forward": 1}.get(ui.keymap.id_of(key.name) or ""):
            self.move(ui, rows)
        elif key.name == "enter":
            ui.close(self)
            if instead and decisive is not None:
                ui.tree.begin("take")
                ui.tree.move(ui.tree.add(self._nodes[decisive], instead.id, "picked"))
        elif ui.keymap.id_of(key.name) == "why":
            await ui.perform(ui.keymap.actions["why"])
        elif key.name == "+":
            if await blame(ui, 4 * self._n):
                ui.close(self)
        else:
            self.navigate(ui, key)


def _bar(share: float, levels: int) -> str:
    """A column of blocks from the top down. The lowest is never empty."""
    eighths = round(share * levels * 8)
    return "".join(" ▁▂▃▄▅▆▇█"[min(max(eighths - level * 8, int(not level)), 8)] for level in reversed(range(levels)))
