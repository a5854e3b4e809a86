"""A view of any result: its sentences, over its first table."""

from collections.abc import Iterable, Sequence

from tokenwalk.engine.counting.outcomes import Outcome
from tokenwalk.engine.results.report import Aside, Cell, Line, Quoted, Section, Table, spell
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.explorer.views import Preview
from tokenwalk.tui.overlays.base import Listing
from tokenwalk.tui.terminal.capabilities import ascii_only
from tokenwalk.tui.terminal.columns import aligned, widths_of
from tokenwalk.tui.terminal.rows import Row, wrapped

_MEASURED = 200  # lines, from which the columns take their widths
_SHORT = 60  # characters of a reply that is shown whole, and not by the part that fails
_PREVIEWED = 2000  # tokens


def spelled(ui: Explorer, cells: Iterable[Cell]) -> list[str]:
    return [spell(cell, notation=ui.notation, ascii_only=ascii_only()) for cell in cells]


def with_reasons(table: Table, outcomes: Sequence[Outcome]) -> Table:
    """A table of replies with the part of each that fails, and a column for why if the reasons differ."""
    failed = {Quoted(each.text): each for each in outcomes if each.matches is False}
    if not failed or table.heads[-1:] != ("text",):
        return table
    differ = len({each.reasons for each in failed.values()}) > 1

    def explained(line: Line) -> Line:
        *figures, text = line.cells
        outcome = failed.get(text) if isinstance(text, Quoted) else None
        shown = outcome.quoted if outcome and outcome.excerpt and len(outcome.text) > _SHORT else text
        return line._replace(cells=[*figures, ", ".join(outcome.reasons) if outcome and differ else "", shown])

    return table._replace(heads=(*table.heads[:-1], "why" * differ, "text"), lines=list(map(explained, table.lines)))


class TableView(Listing):
    """A line that stands for a continuation is previewed, and Enter goes there. One for settings adopts them."""

    start: Node | None = None  # what the continuations follow
    table = Table((), ())
    sentences: tuple[list[Cell], ...] = ()
    origin = "searched"  # of a continuation that Enter adds to the tree

    def show(self, sections: Iterable[Section]) -> None:
        parts = [each for each in sections if not isinstance(each, Aside)]
        self.table = next((each for each in parts if isinstance(each, Table)), Table((), ()))
        self.sentences = tuple(
            [each] if isinstance(each, str) else each for each in parts if not isinstance(each, Table)
        )

    @property
    def line(self) -> Line | None:
        return self.table.lines[self.index] if 0 <= self.index < len(self.table.lines) else None

    def count(self, ui: Explorer) -> int:
        return len(self.table.lines)

    def node_of(self, line: Line | None) -> Node | None:
        """Where the line's continuation ends, if the tree has it."""
        node = self.start if line and line.tokens is not None else None
        for token in line.tokens or () if line else ():
            node = node and node.child(token)
        return node

    def highlighted(self, ui: Explorer) -> Node | None:
        return self.node_of(self.line)

    def preview(self, ui: Explorer) -> Preview | None:
        if ui.job or self.start is None or self.line is None or self.line.tokens is None:
            return None
        return Preview(self.start, ui.vocabulary.spell(self.line.tokens[:_PREVIEWED]))

    def body(self, ui: Explorer, head: list[Row], width: int, height: int) -> list[Row]:
        """The head, the sentences, and as much of the table as there is room for."""
        heads, lines = self.table.heads, self.table.lines
        notes = [
            row
            for number, cells in enumerate(self.sentences)
            for row in wrapped("".join(spelled(ui, cells)), width, "" if number else "bold")
        ]
        names = [name.lstrip(">") for name in heads]
        widths = widths_of([names, *(spelled(ui, line.cells) for line in lines[:_MEASURED])], width // 2)

        def row(index: int) -> Row:
            style = {True: "", False: "fail", None: ""}[lines[index].passes]
            return [(aligned(spelled(ui, lines[index].cells), heads, widths), style)]

        heading = [[("  " + aligned(names, heads, widths), "faint")]] if lines else []
        room = height - len(head)
        notes = notes[: max(room // 3, room - len(heading) - len(lines), 1)]
        return self.listed(ui, [*head, *notes, *heading], row, width, height)

    async def choose(self, ui: Explorer) -> None:
        line = self.line
        if line and line.sampler:
            ui.set_sampler(line.sampler)
            ui.close(self)
            ui.say(f"The sampler now has {line.cells[0]!s}; {ui.keymap.name('undo')} takes that back.")
        elif line and line.tokens is not None and self.start:
            if not self.start.attached:
                raise InputError("That place is no longer in the tree.")
            ui.tree.begin("take")
            ui.tree.move(node := ui.tree.extend(self.start, line.tokens, self.origin))
            self.go_to(ui, node)
