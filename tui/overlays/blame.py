"""Where a reply's outcome was settled: the chance of passing the tree's check, as a strip under its tokens."""

from itertools import takewhile

from tokenwalk.engine.analysis.blame import SPARE_TOKENS, Inquiry, Verdict, check_size, conclusion
from tokenwalk.engine.analysis.checks import percent
from tokenwalk.engine.limits import DEFAULT_BLAME
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.text.numbers import Pace
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.probes import judge_after
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Overlay
from tokenwalk.tui.terminal.cells import cell_len, padded
from tokenwalk.tui.terminal.rows import Box, Row, token_label, wrapped

_WIDEST = 12  # cells of a token


async def blame(ui: Explorer, stops: tuple[str, ...] = (), length: int = 0, n: int = DEFAULT_BLAME) -> None:
    """The reply is all that follows the prompt on the current branch. Walks may be at least `length` long."""
    tree = ui.tree
    start = tree.line.at(tree.line.tip.prompt_length)
    reply = list(takewhile(lambda node: node.token not in tree.ends, tree.line.nodes[start.depth :]))
    if not reply:
        raise InputError(f"There is no reply after the prompt; {ui.keymap.name('walks')} draws some to choose from.")
    check_size(len(reply), n)
    text, sampler, pace = Text(tree.line.prefix(start), start.depth), tree.sampler, Pace()
    length, make_judge = max(length, len(reply) + SPARE_TOKENS), judge_after(ui, start)
    judge = await ui.runner.run(lambda _: make_judge())
    assert judge
    inquiry = Inquiry(text, tuple(node.token for node in reply), sampler, judge, n, length, stops)

    def take(count: tuple[int, int]) -> None:
        ui.progressed(f"Blaming: {count[0]:,} of {count[1]:,} walks{pace.left(*count)}")

    if await ui.stoppable("Blaming", ui.runner.stream(inquiry.run, take)) and inquiry.verdict:
        ui.open(Blame([start, *reply], inquiry.verdict, stops, length))
    else:
        ui.say("Stopped before there was a verdict.")


class Blame(Overlay):
    place = "side"

    def __init__(self, places: list[Node], verdict: Verdict, stops: tuple[str, ...], length: int) -> None:
        """`places` are the prompt's last token and the reply's."""
        self._places, self._verdict, self._stops, self._length = places, verdict, stops, length
        self._at = 0 if verdict.decisive is None else min(verdict.decisive + 1, len(places) - 1)
        self._first = 0

    def opened(self, ui: Explorer) -> None:
        self.move(ui, 0)

    def rows_wanted(self, ui: Explorer, width: int) -> int:
        return 9

    def move(self, ui: Explorer, rows: int) -> None:
        self._at = max(min(self._at + rows, len(self._places) - 1), 0)
        ui.tree.move(self._places[self._at])

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        _, rates, decisive, _, _ = self._verdict
        head = wrapped(self._conclusion(ui), width, "bold")[:2]
        levels = max(min(height - len(head) - 2, 6), 1)
        labels = {at: self._label(ui, at) for at in range(max(self._at - width, 0), min(self._at + width, len(rates)))}
        sizes = {at: min(max(cell_len(label), 4), _WIDEST) + 1 for at, label in labels.items()}
        self._first = min(max(self._first, min(sizes)), max(self._at - 1, 0))
        while sum(sizes.get(at, 0) for at in range(self._first, self._at + 2)) > width:
            self._first += 1
        rows: list[Row] = [[] for _ in range(levels + 2)]
        for at in range(self._first, max(sizes) + 1):
            size, share = sizes[at] - 1, rates[at].share
            if (width := width - size - 1) < 0:
                break
            style = "warning" if at - 1 == decisive else "accent"
            eighths = (
                min(max(round(share * levels * 8) - level * 8, int(not level)), 8) for level in range(levels)[::-1]
            )
            cells = [(padded(labels[at], size), "reverse" if at == self._at else "")]
            cells += [*((" ▁▂▃▄▅▆▇█"[each] * size, style) for each in eighths), (percent(share).ljust(size), "")]
            for row, cell in zip(rows, cells, strict=True):
                row += [cell, (" ", "")]
        foot = [(f"after {labels[self._at]:.20}, {rates[self._at]} of {rates[self._at].n:,} walks pass", "")]
        return Box("Blame: the chance of passing after each token", [*head, *rows], (), foot)

    def _label(self, ui: Explorer, at: int) -> str:
        return token_label(ui.tree.pieces[self._places[at].token]) if at else "prompt"

    def _conclusion(self, ui: Explorer) -> str:
        passes, _, decisive, other, _ = self._verdict
        name = None if decisive is None else self._label(ui, decisive + 1) if decisive + 1 < len(self._places) else ""
        return conclusion(passes, name, other and (token_label(ui.vocabulary.pieces[other[0]]), other[1]))

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        other = self._verdict.instead
        take = [("enter", f"take {token_label(ui.vocabulary.pieces[other[0]]):.14} instead")] if other else []
        return [*take, ("right", "along the reply"), ("+", "more walks"), ("q", "close")]

    def advice(self, ui: Explorer) -> str:
        if cut := self._verdict.cut:
            key = ui.keymap.name("walks")
            return f"{cut:,} failing walks were cut off at {self._length:,} tokens; raise that in {key}."
        if top := ui.session.predictor and ui.session.predictor.model.can.top:
            return f"The draws come from the server's top {top}."
        return "Each figure comes from walks that go on from there."

    async def key(self, ui: Explorer, key: Key) -> None:
        _, rates, decisive, instead, _ = self._verdict
        if rows := {"back": -1, "forward": 1}.get(ui.keymap.id_of(key.name) or ""):
            self.move(ui, rows)
        elif key.name == "enter":
            ui.close(self)
            if instead and decisive is not None:
                ui.tree.begin("take")
                ui.tree.move(ui.tree.add(self._places[decisive], instead[0], "picked"))
        elif key.name == "+":
            await blame(ui, self._stops, self._length, 4 * rates[0].n)
            if ui.overlay is not self:
                ui.close(self)
        else:
            self.navigate(ui, key)
