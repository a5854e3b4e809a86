"""The Prompt pane: the prompt and the walk as running text. Zoomed, it is the story: plain, and in paragraphs."""

from tokenwalk.engine.sampling.candidates import tag
from tokenwalk.engine.text.numbers import counted, total_chance
from tokenwalk.engine.text.tokens import running
from tokenwalk.engine.text.turns import abridged
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.scenes import shown_length
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer, Pane
from tokenwalk.tui.explorer.views import FAR, Preview
from tokenwalk.tui.panes.colouring import legend, style_of
from tokenwalk.tui.panes.flow import Flow, Piece
from tokenwalk.tui.panes.marking import Marking, marking_of
from tokenwalk.tui.panes.span import selected
from tokenwalk.tui.terminal.cells import cell_len
from tokenwalk.tui.terminal.rows import Box, Row, prose, scrolled, wrapped

_CURSOR = ("▌", "accent bold")
_KEPT = " ‖"  # follows the opening that always stays in the context
_MEASURE = 88  # cells in a line of the story, at most
_PREVIEWED = 2  # rows for a preview


class PromptPane(Pane):
    about = (
        "Prompt: the current branch as text, coloured as its upper edge says. An underlined token follows a fork, and "
        "within a word every other token leans. Zoomed, it is the story: plain, and scrolled apart from the cursor.\n"
        "A model sees only so many tokens at once, its context. What it no longer sees is grey. The opening before ‖ "
        "always stays, and the command :keep moves that mark to the cursor."
    )

    def __init__(self) -> None:
        self._flow: Flow | None = None
        self._margin = 0  # cells to the left of the text
        self._reading: tuple[Node, int] | None = None  # in a scrolled story: the cursor then, and the depth at the top

    def footer_of(self, ui: Explorer) -> list[tuple[str, str]]:
        writing = [("sentences", "sentences"), ("edit", "edit"), ("type", "type"), ("undo", "undo")]
        return [*writing, ("up", "scroll"), ("keep", "the opening")] if ui.zoomed else [("zoom", "story"), *writing]

    def _laid_out(self, ui: Explorer, width: int | None = None) -> Flow:
        flow, plain = self._flow, ui.telling_story
        as_tokens = ui.colouring == "tokens" and not plain
        width = width or (flow.width if flow else 75)
        if flow is None or (flow.tree, flow.width, flow.as_tokens, flow.plain) != (ui.tree, width, as_tokens, plain):
            flow = self._flow = Flow(ui.tree, width, as_tokens=as_tokens, plain=plain)
            self._reading = None
        verdicts = ui.notes.verdicts if ui.colouring == "removed" and not plain else {}
        tags = {node: f"[{tag(stage)}]" for node, stage in verdicts.items() if stage}
        if _shows_the_mark(ui):
            tags[ui.tree.line.at(ui.tree.keep)] = _KEPT
        roles, marks = _roles(ui) if not as_tokens else ({}, {})
        flow.update(tags | {node: role + tags.get(node, "") for node, role in roles.items()}, marks)
        return flow

    def rows_wanted(self, ui: Explorer, width: int) -> int:
        flow = self._laid_out(ui, width - 1)
        flow.row_of(ui.tree.cursor.depth, 12)
        previews = ui.overlay is not None and ui.overlay.place == "side"
        return len(flow.rows) + _PREVIEWED if previews else len(flow.rows)  # so that no preview makes the panes jump

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        tree, story = ui.tree, ui.telling_story
        title, self._margin = ("Story", max(width - _MEASURE, 0) // 2) if story else ("Prompt", 0)
        width -= 2 * self._margin
        if not tree.size and ui.session.prompt:
            return Box(title, wrapped(ui.session.prompt.text[: width * height], width, "faint"))
        self.page = height
        flow = self._laid_out(ui, width - 1)  # one cell is the cursor's
        preview, marking = (ui.overlay or ui.focus).preview(ui), marking_of(ui)
        if preview and preview.node in tree.line:
            rows = self._continued(ui, flow, preview, height)
        elif preview:
            rows = _previewed(ui, preview, width, height)
        else:
            rows = self._text(ui, flow, height, marking)
        rows = [[(" " * self._margin, ""), *row] for row in rows] if self._margin else rows
        corner = [("preview", "accent")] if preview else _story_legend(ui) if story else legend(ui)
        return Box(title, rows, marking.legend if marking else corner, _foot(ui, totals=not preview and not story))

    def _text(self, ui: Explorer, flow: Flow, height: int, marking: Marking | None) -> list[Row]:
        cursor = ui.tree.cursor
        if marking and marking.in_view:
            first = flow.row_of(marking.in_view, height)
            flow.top, row = scrolled(flow.top, first, height, len(flow.rows)), -1
        elif self._reading and self._reading[0] is cursor:
            flow.top, row = flow.row_of(self._reading[1], height), -1
        else:
            self._reading, row = None, flow.row_of(cursor.depth, height)
            below = min(row + (height > 2), len(flow.rows) - 1)  # keep a little of what follows in view
            flow.top = scrolled(scrolled(flow.top, below, height, len(flow.rows)), row, height, len(flow.rows))
        shown = flow.rows[flow.top : flow.top + height]
        if (length := shown_length(ui.tree, ui.foreign_branches())) < len(ui.tree.line):
            shown = [[piece for piece in pieces if piece.depth <= length] for pieces in shown]
        depths = [piece.depth for pieces in shown for piece in pieces] or [0]
        ui.in_view.depths = (depths[0], depths[-1])
        if row < 0 and depths[0] - 1 <= cursor.depth <= depths[-1]:
            row = flow.row_of(cursor.depth, height)
        return [self._row(ui, pieces, marking, has_cursor=y == row) for y, pieces in enumerate(shown, flow.top)]

    def _continued(self, ui: Explorer, flow: Flow, preview: Preview, height: int) -> list[Row]:
        """The text as it is laid out, down to the preview's node, and then the preview."""
        self._reading, depth = None, preview.node.depth
        end = flow.row_of(depth, height)
        before = [[piece for piece in row if piece.depth <= depth] for row in flow.rows[max(end - height, 0) : end + 1]]
        rows = [self._row(ui, pieces, has_cursor=False) for pieces in before]
        used = sum(cell_len(piece.text) for piece in before[-1])
        text = running(preview.data.decode(errors="surrogateescape")) if flow.plain else prose(preview.data)
        first, *others = ("x" * used + text).split("\n")  # a word as long as the row's own text holds its place
        lines = [row[0][0] if row else "" for line in (first, *others) for row in wrapped(line, flow.width) or [[]]]
        if len(lines[0]) < used:  # that word was cut
            lines = ["x" * used, *(row[0][0] for row in wrapped(prose(preview.data), flow.width))]
        rows[-1].append((lines[0][used:], "accent bold"))
        rows += [[(line, "accent bold")] for line in lines[1:]]
        steady = len(before) + min(_PREVIEWED, height // 3) - height  # so the text stays put from one to the next
        return rows[max(min(max(len(rows) - height, steady), len(before) - 1), 0) :]

    def _row(self, ui: Explorer, pieces: list[Piece], marking: Marking | None = None, *, has_cursor: bool) -> Row:
        line, cursor, hidden = ui.tree.line, ui.tree.cursor.depth, ui.hidden()
        plain, span, turns = ui.telling_story, selected(ui) or (0, 0), ui.turns()
        row: Row = []
        joined, previous = False, " "
        for depth, text, is_tag in pieces:
            # Within a word, every other token leans, so that boundaries show even between tokens of one colour.
            joined = not joined and text[:1].isalnum() and previous[-1:].isalnum()
            of_template = bool(turns) and not any(turn.after < depth <= turn.through for turn in turns)
            if is_tag:
                styles = ["faint" if text.startswith("[") else "accent bold"]
            elif of_template or depth - 1 in hidden:
                styles = ["faint"]
            elif marking:
                styles = [marking.styles.get(depth, "")]
            else:
                styles = [] if plain else [style_of(ui, line.at(depth)), "joined" if joined else ""]
            if len(line.at(depth - 1).children) > 1 and not (is_tag or plain or marking):
                styles.append("underline")
            styles.append("reverse" if span[0] < depth <= span[1] else "dim" if depth > cursor else "")
            row.append((text, " ".join(filter(None, styles))))
            previous = text
        if plain and row and row[0][0].startswith(" ") and row[0][0][1:2].strip():  # the space at which the line broke
            row[0] = (row[0][0][1:], row[0][1])
        if has_cursor:
            row.insert(sum(piece.depth <= cursor for piece in pieces), _CURSOR)
        return row

    def _scroll(self, ui: Explorer, rows: int) -> None:
        """Move the story's first row, which is kept as a depth because the rows may be laid out anew."""
        flow, line = self._laid_out(ui), ui.tree.line
        if abs(rows) >= FAR:
            depth, rows = (len(line), 1 - self.page) if rows > 0 else (0, 0)
        else:
            scrolled_to = self._reading[1] if self._reading and self._reading[0] is ui.tree.cursor else None
            first = flow.rows[min(flow.top, len(flow.rows) - 1)]
            depth = scrolled_to if scrolled_to is not None else first[0].depth if first else len(line)
        start = flow.row_of(min(depth, len(line)), abs(rows) + self.page)
        top = max(min(start + rows, len(flow.rows) - self.page), 0)
        while top and (not flow.rows[top] or flow.row_of(flow.rows[top][0].depth, 0) > top) and rows < 0:
            top -= 1  # a token of several rows is found by its last one
        self._reading = (ui.tree.cursor, flow.rows[top][0].depth if top and flow.rows[top] else 0)

    def move(self, ui: Explorer, rows: int) -> None:
        if ui.telling_story:
            self._scroll(ui, rows)
            return
        flow = self._laid_out(ui)
        target = flow.row_of(ui.tree.cursor.depth, abs(rows)) + rows
        if target < 0:
            ui.tree.move(ui.tree.root)
        else:
            pieces = flow.rows[target] if target < len(flow.rows) else []
            depth = pieces[0].depth if pieces else len(ui.tree.line)
            ui.tree.move(ui.tree.line.at(depth - (rows < 0 and depth == ui.tree.cursor.depth and depth > 0)))

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        flow = self._laid_out(ui)
        x, cursor_row = x - self._margin, -1 if self._reading else flow.row_of(ui.tree.cursor.depth, self.page)
        pieces = flow.rows[flow.top + y] if flow.top + y < len(flow.rows) else []
        for piece in pieces:
            x -= cell_len(piece.text)
            if x < (flow.top + y == cursor_row and piece.depth > ui.tree.cursor.depth) or piece is pieces[-1]:
                ui.tree.move(ui.tree.line.at(piece.depth))
                break
        return None


def _shows_the_mark(ui: Explorer) -> bool:
    return 0 < ui.tree.keep <= len(ui.tree.line) and (ui.telling_story or bool(ui.hidden()))


def _roles(ui: Explorer) -> tuple[dict[Node, str], dict[Node, str]]:
    """Each turn's role, and the template's marks that it stands for. Marks that hold the cursor stay visible."""
    line, roles, marks, start = ui.tree.line, dict[Node, str](), dict[Node, str](), 0
    for turn in ui.turns():
        if start < turn.after and not start < ui.tree.cursor.depth < turn.after:
            marks |= dict.fromkeys(line.nodes[start : turn.after], "")
            marks[line.at(start + 1)] = "\n" if start else ""
            roles[line.at(turn.after)] = f"{turn.role}: "
        start = turn.through
    return roles, marks


def _story_legend(ui: Explorer) -> Row:
    grey = [("grey: the model no longer sees it", "faint")] if ui.hidden() else []
    mark = [("‖", "accent bold"), (" ends the kept opening", "faint")] if _shows_the_mark(ui) else []
    return [*grey, (" · ", "faint"), *mark] if grey and mark else grey or mark


def _foot(ui: Explorer, *, totals: bool) -> Row:
    tree, predictor, facts = ui.tree, ui.session.predictor, []
    depth, prompt = tree.cursor.depth, tree.cursor.prompt_length
    if totals and (depth > prompt or ui.focus is ui.panes.prompt or ui.notation != "percent"):
        whole = tree.line.total(prompt if depth > prompt else 0, depth)
        what = counted(whole.tokens, "new token") if depth > prompt else "from token 2"
        facts.append(f"{what}: {total_chance(whole.logprob, ui.notation)}")
    has_context = predictor and not predictor.model.can.whole_replies
    if predictor and has_context and (predictor.model.identity.precision not in ("table", "recorded") or ui.hidden()):
        facts.append(f"context {depth - len(ui.hidden()):,}/{predictor.model.context:,}")
    unseen = [(f", {len(ui.hidden()):,} no longer seen", "warning")] if ui.hidden() else []
    return [(" · ".join(facts), "faint"), *unseen] if facts else []


def _previewed(ui: Explorer, preview: Preview, width: int, height: int) -> list[Row]:
    """The text of another branch up to the preview, and then the preview, of which the start is always in view."""
    ids = ui.tree.line.prefix(preview.node)[-width * height // 2 :]
    before = prose(abridged(ui.tree.vocabulary, b"".join(ui.tree.pieces[token] for token in ids)))
    whole = before + prose(preview.data)
    rows: list[Row] = []
    at = first = 0
    for ((line, _),) in wrapped(whole, width):
        at = whole.index(line, at)
        cut = max(len(before) - at, 0)
        rows.append([(line[:cut], ""), (line[cut:], "accent bold")])
        first, at = first + (cut >= len(line)), at + len(line)
    return rows[max(min(len(rows) - height, first), 0) :]
