"""The Tree pane: one row for each unbranched run. It only ever looks at the rows around the cursor."""

from tokenwalk.engine.text.numbers import show
from tokenwalk.engine.tree.runs import Run
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer, Pane
from tokenwalk.tui.terminal.rows import Box, Row, fit, prose, spread, tail, token_label, width_of


class TreePane(Pane):
    footer = (("down", "move"), ("back", "back"), ("fold", "fold"), ("prune", "prune"), ("next-pane", "pane"))

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        tree = ui.tree
        if not tree.size:
            return Box("Tree", [])
        self.page = height
        around = self._around_cursor(ui, height)
        ui.in_view.runs = [run for run, _ in around]
        # Indentation is counted from the shallowest row in view, and capped, so that a deep tree stays readable.
        base = min(level - (run.nodes[0].parent is not None) for run, level in around)
        rows = [self._row(ui, run, level - base, width) for run, level in around]
        return Box("Tree", rows, (), [(f"{tree.size:,} nodes", "faint")])

    def _around_cursor(self, ui: Explorer, height: int) -> list[tuple[Run, int]]:
        """The rows to show with their levels, keeping the first row where it was if the cursor is still in view."""
        runs = ui.tree.runs
        before = [(runs.of(ui.tree.cursor), 0)]
        heads = [run.nodes[0] for run in ui.in_view.runs]
        while len(before) < height and (step := runs.above(before[-1][0])):
            before.append((step[0], before[-1][1] + step[1]))
        after = before[:1]
        while len(after) < height and (step := runs.below(after[-1][0])):
            after.append((step[0], after[-1][1] + step[1]))
        here = before[0][0].nodes[0]
        old_top = next((i for i, (run, _) in enumerate(before) if heads and run.nodes[0] is heads[0]), None)
        if old_top is None:
            just_above = len(after) > 1 and heads and after[1][0].nodes[0] is heads[0]
            just_below = len(before) > 1 and heads and before[1][0].nodes[0] is heads[-1] and here not in heads
            old_top = 0 if just_above else height - 1 if just_below else height // 2
        above = min(max(old_top, height - len(after)), len(before) - 1)
        return before[above:0:-1] + after[: height - above]

    def _row(self, ui: Explorer, run: Run, level: int, width: int) -> Row:
        tree = ui.tree
        end, cursor = run.nodes[-1], tree.cursor
        nodes = run.nodes if run.nodes[0].parent else run.nodes[1:]
        current = tree.runs.of(cursor) is run
        marks = "★" * run.bookmarked
        marks += f"▸{len(end.children)}" if end.children and not tree.runs.is_open(end) else ""
        figures = [show(run.logprob, "logprob" if ui.notation == "percent" else ui.notation)]
        if width >= 50 and ui.notation == "percent":
            figures.append(ui.show(run.logprob).rjust(10))
        right: Row = [
            (" " + marks if marks else "", "accent"),
            (" " + " ".join(figures) if end.depth > 1 else "", "faint"),
        ]
        left: Row = [(_guides(ui, run, level, max(width // 8, 2)), "faint")]
        room = width - width_of(left) - width_of(right) - 2 * current

        shown = nodes[: max(room, 1)]
        text = token_label(tree.pieces[shown[0].token]) + prose(tree.spell(shown[1:])) if shown else "(start)"
        if shown and tree.pieces[shown[0].token][-1:] >= b"\x80":  # it may be half a character
            text = prose(tree.spell(shown))
        style = "bold" if current else "" if end in tree.line else "faint"
        if current and cursor.parent and width_of([(text, "")]) > room:
            upto = nodes[max(cursor.depth - nodes[0].depth + 1 - room, 0) : cursor.depth - nodes[0].depth + 1]
            if width_of([(before := prose(tree.spell(upto)), "")]) > room:
                text = tail(before, room)
        text_row = fit([(text, style)], max(min(room, width_of([(text, "")])), 1))
        return spread([*left, *text_row, (" ◀" * current, "accent bold")], right, width)

    def move(self, ui: Explorer, rows: int) -> None:
        tree, runs = ui.tree, ui.tree.runs
        run = runs.of(tree.cursor)
        if abs(rows) > 10_000:
            run = runs.of(tree.root) if rows < 0 else runs.last_under(runs.of(tree.root))[0]
        for _ in range(min(abs(rows), 10_000)):
            if (step := runs.below(run) if rows > 0 else runs.above(run)) is None:
                break
            run = step[0]
        tree.move(run.nodes[-1])

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        if y < len(ui.in_view.runs) and ui.in_view.runs[y].nodes[-1].attached:
            ui.tree.move(ui.in_view.runs[y].nodes[-1])
        return None


def _guides(ui: Explorer, run: Run, level: int, most: int) -> str:
    """The lines that join a row to the forks above it."""
    marks: list[str] = []
    head = run.nodes[0]
    while head.parent and len(marks) < min(level, most):
        last = head.parent.children[-1] is head
        marks.append(("  " if last else "│ ") if marks else "└ " if last else "├ ")
        head = ui.tree.runs.of(head.parent).nodes[0]
    if level > most:
        marks[-1] = f"{min(level, 99):<2}"  # too deep to draw, so the level as a number
    return "".join(reversed(marks))
