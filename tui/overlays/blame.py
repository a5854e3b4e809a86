"""Where a reply's outcome was settled: the chance of passing the tree's check, as a strip under its tokens."""

from dataclasses import replace
from itertools import takewhile

from tokenwalk.engine import limits
from tokenwalk.engine.counting.trials import unfinished
from tokenwalk.engine.jobs.blame.job import Blame, BlameJob
from tokenwalk.engine.jobs.blame.search import SPARE_TOKENS
from tokenwalk.engine.stats.rates import percent
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.planting import forget_verdicts
from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.jobs import Running, case_at
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Overlay
from tokenwalk.tui.overlays.table import spelled
from tokenwalk.tui.overlays.why import Question
from tokenwalk.tui.terminal.cells import cell_len, padded
from tokenwalk.tui.terminal.rows import Box, Row, token_label, wrapped

_WIDEST = 12  # cells of a token


async def blame(ui: Explorer, n: int | None = None) -> None:
    """The reply is all that follows the prompt on the current branch. Its walks have the length of those in `w`."""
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
    running = Running(BlameJob.of(n=n, _case=case, _reply=tuple(node.token for node in reply)))
    await running.until_a_key(ui)
    if running.whole:
        ui.open(BlameView([start, *reply], running.result))
    else:
        ui.say("Stopped before there was a verdict.")


class BlameView(Overlay):
    place = "side"
    about = (
        "The chance of passing the check after the prompt, and after each token of the reply. Each figure comes from "
        "walks that go on from there.\nA token is said to have decided it only if luck cannot explain the move."
    )

    def __init__(self, places: list[Node], result: Blame) -> None:
        """`places` are the prompt's last token and the reply's."""
        self._places, self.result = places, result
        self._rates = [each.rate for each in (result.start, *result.tokens)]
        self._at = 0 if result.decisive is None else min(result.decisive + 1, len(places) - 1)
        self._first = 0

    def highlighted(self, ui: Explorer) -> Node:
        return self._places[self._at]

    def question(self, ui: Explorer) -> Question:
        """Ask about the highlighted token and any that would have changed the outcome, or else the whole reply."""
        places, at, decisive, instead = self._places, self._at, self.result.decisive, self.result.instead
        rival = (instead.id,) if instead else ()
        if at == 0:
            return Question(places[0], tuple(node.token for node in places[1:]), of_the_prompt=True)
        if at == decisive == len(places) - 1:  # it was decided by ending there
            ends = (child.token for child in places[at].children if child.token in ui.vocabulary.ends)
            return Question(places[at], (next(ends, ui.vocabulary.end),), rival, of_the_prompt=True)
        return Question(places[at - 1], (places[at].token,), rival if at - 1 == decisive else (), of_the_prompt=True)

    def opened(self, ui: Explorer) -> None:
        self.move(ui, 0)

    def rows_wanted(self, ui: Explorer, width: int) -> int:
        return 9

    def move(self, ui: Explorer, rows: int) -> None:
        self._at = max(min(self._at + rows, len(self._places) - 1), 0)
        ui.tree.move(self._places[self._at])

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        rates, decisive = self._rates, self.result.decisive
        head = wrapped("".join(spelled(ui, self.result.conclusion())), width, "bold")[:2]
        levels = max(min(height - len(head) - 2, 6), 1)
        labels = {at: self._label(ui, at) for at in range(max(self._at - width, 0), min(self._at + width, len(rates)))}
        sizes = {at: min(max(cell_len(label), 4), _WIDEST) + 1 for at, label in labels.items()}
        self._first = min(max(self._first, min(sizes)), max(self._at - 1, 0))
        while (
            self._first - 1 in sizes and sum(sizes.get(at, 0) for at in range(self._first - 1, self._at + 2)) <= width
        ):
            self._first -= 1
        while sum(sizes.get(at, 0) for at in range(self._first, self._at + 2)) > width:
            self._first += 1
        rows: list[Row] = [[] for _ in range(levels + 2)]
        beyond = "←" if self._first else ""
        for at in range(self._first, max(sizes) + 1):
            size, share = sizes[at] - 1, rates[at].share
            if (width := width - size - 1) < 0:
                beyond += "→"
                break
            style = "warning" if at - 1 == decisive else "accent"
            eighths = (
                min(max(round(share * levels * 8) - level * 8, int(not level)), 8) for level in range(levels)[::-1]
            )
            cells = [(padded(labels[at], size), "reverse" if at == self._at else "")]
            cells += [*((" ▁▂▃▄▅▆▇█"[each] * size, style) for each in eighths), (percent(share).ljust(size), "")]
            for row, cell in zip(rows, cells, strict=True):
                row += [cell, (" ", "")]
        figure = f"after {labels[self._at]:.20}, {rates[self._at]} of {rates[self._at].n:,} walks pass"
        foot = [(f"more {beyond} · " if beyond else "", "accent"), (figure, "")]
        return Box("Blame: the chance of passing after each token", [*head, *rows], (), foot)

    def _label(self, ui: Explorer, at: int) -> str:
        return token_label(ui.tree.pieces[self._places[at].token]) if at else "prompt"

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        other = self.result.instead
        take = [("enter", f"take {token_label(other.bytes):.14} instead")] if other else []
        return [*take, (ui.keymap.key("why"), "why"), ("right", "along"), ("+", "more walks")]

    def advice(self, ui: Explorer) -> str:
        return next(unfinished(self.result.cut, self.result.max_tokens, self.result._obstacles), "")

    async def key(self, ui: Explorer, key: Key) -> None:
        decisive, instead = self.result.decisive, self.result.instead
        if rows := {"back": -1, "forward": 1}.get(ui.keymap.id_of(key.name) or ""):
            self.move(ui, rows)
        elif key.name == "enter":
            ui.close(self)
            if instead and decisive is not None:
                ui.tree.begin("take")
                ui.tree.move(ui.tree.add(self._places[decisive], instead.id, "picked"))
        elif ui.keymap.id_of(key.name) == "why":
            await ui.perform(ui.keymap.actions["why"])
        elif key.name == "+":
            await blame(ui, 4 * self.result.start.n)
            if ui.overlay is not self:
                ui.close(self)
        else:
            self.navigate(ui, key)
