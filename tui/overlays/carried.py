"""How an edit moved each of the tokens that came along."""

import math
from dataclasses import dataclass
from typing import Any

from tokenwalk.engine.inference.scoring import Passage, Score, score, total
from tokenwalk.engine.results.result import Result, Token, finite, flat, token
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.text.numbers import chance, total_chance
from tokenwalk.engine.tree.node import Node
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Listing, last_nodes
from tokenwalk.tui.terminal.rows import Box, Row, bar, token_cell


async def compare_wordings(ui: Explorer, twins: dict[Node, Node]) -> None:
    """Score the tokens that an edit left unchanged, both in the old wording and in the new."""
    tree = ui.tree
    along = ((old, new) for old, new in twins.items() if new in tree.line and old.token == new.token)
    if not (pairs := [(old, new) for old, new in along if min(old.depth, new.depth) > 1]):
        return
    walk, copies = (
        last_nodes(last, last.depth - first.depth + 1) for first, last in zip(pairs[0], pairs[-1], strict=True)
    )
    sides = [side for side in (walk, copies) if not all(node.scored for node in side)]
    passages = [Passage(tree.line.prefix(side[-1]), side[0].depth - 1, 0) for side in sides]
    waiting = [node for side in sides for node in side][::-1]

    def take(each: Score) -> None:
        tree.note(waiting.pop(), each.figures)
        ui.progressed(f"Rescoring: {len(waiting):,} tokens to go")

    await ui.stoppable("Rescoring", ui.runner.stream(lambda model: score(model, passages, Sampler(), rows=64), take))
    ui.open(Carried(pairs))


def _change(pair: tuple[Node, Node]) -> float | None:
    """The rise in the token's logprob: infinite if it is impossible on one side, and 0 if on both."""
    old, new = pair[0].logprob, pair[1].logprob
    if old is None or new is None:
        return None
    return 0.0 if old == new else new - old


def _change_text(change: float | None) -> str:
    if change is None:
        return "?"
    return f"{change:+z.2f}" if math.isfinite(change) else "ruled out" if change < 0 else "possible"


@dataclass(frozen=True, kw_only=True)
class CarriedToken(Token):
    logprob_before: float | None
    logprob_after: float | None


@dataclass(frozen=True, kw_only=True)
class CarriedTokens(Result):
    tokens: tuple[CarriedToken, ...]

    def rows(self) -> list[dict[str, Any]]:
        return flat(self.tokens)


class Carried(Listing):
    about = (
        "Each token that the edit left unchanged, with its chance under the old wording and under the new. "
        "The last column is the change in its logprob: + means that the edit made the token more likely."
    )

    def __init__(self, pairs: list[tuple[Node, Node]]) -> None:
        self._pairs, self._by_change = pairs, False

    async def shown_result(self, ui: Explorer) -> CarriedTokens:
        tokens = (
            CarriedToken(
                **token(ui.vocabulary, new.token), logprob_before=finite(old.logprob), logprob_after=finite(new.logprob)
            )
            for old, new in self._pairs
        )
        return CarriedTokens(tokens=tuple(tokens))

    def count(self, ui: Explorer) -> int:
        return len(self._pairs)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        sizes = (abs(_change(pair) or 0) for pair in self._pairs)
        largest = max(filter(math.isfinite, sizes), default=0) or 1

        def row(index: int) -> Row:
            old, new = self._pairs[index]
            change = _change((old, new))
            style = "accent" if (change or 0) > 0 else "faint"
            return [
                (token_cell(ui.tree.pieces[new.token], new.token, 16), "bold"),
                (ui.show(old.logprob).rjust(14) + ui.show(new.logprob).rjust(14), ""),
                (_change_text(change).rjust(11), ""),
                (" " + bar(abs(change or 0) / largest, width - 59), style),
            ]

        before, after = (total(pair[side].logprob for pair in self._pairs).logprob for side in (0, 1))
        head: list[Row] = [[(f"  {'token':<16}{'before':>14}{'after':>14}{'logprob':>11}", "faint")]]
        sums = f"{total_chance(before, 'logprob')} → {chance(after, 'logprob')}"
        return Box("How the edit moved each later token", self.listed(ui, head, row, width, height), [(sums, "bold")])

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("enter", "go there"), ("t", "sort by change or by place")]

    def highlighted(self, ui: Explorer) -> Node | None:
        return self._pairs[self.index][1]

    async def key(self, ui: Explorer, key: Key) -> None:
        if key.name == "t":
            self._by_change = not self._by_change
            self._pairs.sort(key=lambda pair: -abs(_change(pair) or 0) if self._by_change else pair[0].depth)
        else:
            await super().key(ui, key)

    async def choose(self, ui: Explorer) -> None:
        self.go_to(ui, self._pairs[self.index][1])
