"""The next token at the cursor, beside that at the pinned place or under a second model."""

import math

from tokenwalk.engine.jobs.diff.job import Order, Places
from tokenwalk.engine.jobs.diff.result import Diff, MovedToken
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.model import Identity
from tokenwalk.tui.explorer.comparing import Second, diff, read_some, readings, second_model
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Listing, text_before
from tokenwalk.tui.overlays.comparable import ComparableModels
from tokenwalk.tui.terminal.rows import Box, Row, bar, styled, tail, token_cell, wrapped

_ORDERS: dict[Order, str] = {"change": "largest moves", "A": "likeliest in A", "B": "likeliest in B"}
_MOVES = ("back", "forward", "start", "tip", "previous-fork", "next-fork", "previous-sibling", "next-sibling")
_JUMPS = {"previous-surprise": -1, "next-surprise": 1}
_LOOK_BACK = 16  # tokens that are read at once, in a search towards the start
_TOKEN, _CHANCE, _POINTS = 15, 11, 8  # cells


class Compare(Listing):
    place = "side"
    actions = (*_MOVES, "draw", "continue", "undo", "redo", "colouring", "edit")
    about = (
        "Compare: the next token's chances on two sides, A and B. These are the tree's model and a second one, or the "
        "pinned place and the cursor. It follows the cursor, and ● marks the token that the branch goes on with.\n"
        "Points are B's chance less A's, in percentage points. KL is one figure for how far B is from A: 0 bits where "
        "they agree, and at 1 bit B gives A's tokens half their chance on average. A server lists only its likeliest "
        "tokens, so there KL is the least that it can be."
    )

    def __init__(self) -> None:
        self._pinned: Node | None = None  # side A's place; None is the cursor, under two models
        self._has_model = False  # whether one was chosen in this view
        self._order: Order = "change"
        self._result: Diff | None = None
        self._question: object = None  # that the result answers
        self._place: Node | None = None  # the cursor at which the highlight was last reset
        self._fault = ""  # why there is no result here
        self._most_rows = 1

    def opened(self, ui: Explorer) -> None:
        self._pinned = None if ui.notes.pinned is ui.tree.cursor else ui.notes.pinned

    def ask_for_model(self, ui: Explorer) -> None:
        def closed(chosen: bool) -> None:
            if chosen:
                self._pinned, self._has_model = None, True
            elif not self._has_model and self._pinned is None:  # there is nothing to go back to
                ui.close(self)

        ui.open(ComparableModels(ui, closed))

    def _second(self, ui: Explorer) -> Second | None:
        return None if self._pinned else second_model(ui)

    def _asked(self, ui: Explorer) -> object:
        return self._pinned, self._second(ui), ui.tree.cursor, self._order

    async def refresh(self, ui: Explorer) -> None:
        if (question := self._asked(ui)) == self._question:
            return
        if self._place is not ui.tree.cursor:
            self._place, self.index = ui.tree.cursor, 0
        ids, self._fault = ui.ids(), ""
        first = ui.tree.line.prefix(self._pinned) or (ui.vocabulary.start,) if self._pinned else ids
        try:
            self._result = await diff(ui, Places(first, ids, order=self._order), self._second(ui))
            self._question = question
        except TokenwalkError as error:  # the next key tries again
            self._result, self._question, self._fault = None, None, str(error)
        ui.host.repaint()

    async def shown_result(self, ui: Explorer) -> Diff | None:
        await self.refresh(ui)
        return self._result

    def scene_view(self, ui: Explorer) -> dict[str, str]:
        """A second model is not kept, since a file that names one is not trusted to load it."""
        if self._pinned is None:
            return {}
        return {"overlay": "compare", "pinned": " ".join(map(str, self._pinned.ids()))}

    @property
    def _movers(self) -> tuple[MovedToken, ...]:
        return self._result.candidates if self._result else ()

    def count(self, ui: Explorer) -> int:
        return len(self._movers)

    def highlighted(self, ui: Explorer) -> Node | None:
        is_current = self._question == self._asked(ui) and self.index < len(self._movers)
        return ui.start().child(self._movers[self.index].id) if is_current else None

    def rows_wanted(self, ui: Explorer, width: int) -> int:
        """It never shrinks, so the panes stay still while the cursor moves."""
        self._most_rows = max(self._most_rows, len(self._movers))
        return 3 + max(self._most_rows, 3 if self._fault else 0)

    def _sides(self, ui: Explorer, width: int) -> list[Row]:
        if self._pinned:
            texts = ["after " + text_before(ui, node, width - 8) for node in (self._pinned, ui.tree.cursor)]
        else:
            second = self._second(ui)
            texts = [_name(ui.tree.model, width - 2), _name(second[1].model.identity, width - 2) if second else ""]
        return [[(f"{side} ", "bold"), (text, "")] for side, text in zip("AB", texts, strict=True)]

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        head, is_current = self._sides(ui, width), self._question == self._asked(ui)
        if self._result is None:
            return Box("Compare", [*head, *wrapped(self._fault or "Working…", width, "faint")])
        size = max((width - 4 - _TOKEN - 2 * (_CHANCE + 1) - _POINTS) // 2, 0)
        onward = ui.tree.cursor.next

        def row(index: int) -> Row:
            mover = self._movers[index]
            mark = " ●" if is_current and onward and onward.token == mover.id else "  "
            cells: Row = [(token_cell(mover.bytes, mover.id, _TOKEN), "bold"), (mark, "accent")]
            for logprob in mover.logprobs():
                share = 0 if logprob is None else math.exp(logprob)
                cells += [(ui.show(logprob).rjust(_CHANCE) + " ", ""), (bar(share, size), "accent")]
            cells.append(((mover.points or "?").rjust(_POINTS), ""))
            return cells if is_current else styled(cells, "faint")  # the last place's, until this one's are there

        sides = "".join(f"{side:>{_CHANCE}} {'':{size}}" for side in "AB")
        head.append([(f"  {'token':<{_TOKEN}}  {sides}{'points':>{_POINTS}}", "faint")])
        corner = [(f"KL(A‖B) {self._result.divergence}", "bold" if is_current else "faint")]
        return Box("Compare", self.listed(ui, head, row, width, height), corner, [(_ORDERS[self._order], "faint")])

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        key = ui.keymap.key
        along = [] if self._pinned else [(key("next-surprise"), "next difference"), (key("colouring"), "colour")]
        return [(key("back"), "move"), *along, (key("compare"), "model"), ("enter", "take"), (key("sort"), "sort")]

    def advice(self, ui: Explorer) -> str:
        is_same = self._pinned is ui.tree.cursor
        return "The cursor is on the pinned place, so both sides are the same." if is_same else ""

    async def key(self, ui: Explorer, key: Key) -> None:
        action = ui.keymap.action(key.name)
        if action and action.id in self.actions:  # one that the footer lists
            await ui.perform(action)
        elif action and action.id == "sort":
            orders = list(_ORDERS)
            self._order, self.index = orders[(orders.index(self._order) + 1) % len(orders)], 0
        elif action and action.id == "compare":
            self.ask_for_model(ui)
        elif action and action.id in _JUMPS and not self._pinned:
            await ui.stoppable("Comparing", _to_a_difference(ui, _JUMPS[action.id]))
        else:
            if key.name == "enter" or (action and action.id in ("up", "down")):  # pressed ahead of the rows
                await self.refresh(ui)
            await super().key(ui, key)

    async def choose(self, ui: Explorer) -> None:
        ui.tree.begin("take")
        ui.tree.move(ui.tree.add(ui.start(grow=True), self._movers[self.index].id, "picked"))


async def _to_a_difference(ui: Explorer, direction: int) -> None:
    """Move to the nearest place on the current branch where the two models prefer different tokens."""
    line, known, start = ui.tree.line, readings(ui), ui.tree.cursor.depth + 1 + direction
    for depth in range(max(start, 2), len(line) + 1) if direction > 0 else range(start, 1, -1):
        while line.at(depth) not in known:
            await read_some(ui, *((depth, len(line)) if direction > 0 else (depth - _LOOK_BACK, depth)))
        token = known[line.at(depth)]
        if token.top_a != token.top_b and None not in (token.top_a, token.top_b):
            ui.tree.move(line.at(depth - 1))
            return
    ui.say(f"Both models prefer the same token everywhere {'after' if direction > 0 else 'before'} the cursor.")


def _name(model: Identity, width: int) -> str:
    return tail(" ".join(filter(None, (model.name, model.served, model.precision))), width)
