"""The Prompt pane: the prompt and the walk as running text."""

from tokenwalk.engine.predictor import window_start
from tokenwalk.engine.sampling.candidates import tag
from tokenwalk.engine.text.numbers import show
from tokenwalk.engine.tree.turns import abridged
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer, Pane
from tokenwalk.tui.explorer.views import FAR, Preview
from tokenwalk.tui.panes.colouring import legend, style_of
from tokenwalk.tui.panes.flow import Flow, Piece
from tokenwalk.tui.panes.span import selected
from tokenwalk.tui.terminal.cells import cell_len
from tokenwalk.tui.terminal.rows import Box, Row, prose, scrolled, wrapped

_CURSOR = ("▌", "accent bold")


class PromptPane(Pane):
    def __init__(self) -> None:
        self._flow: Flow | None = None

    def _laid_out(self, ui: Explorer, width: int | None = None) -> Flow:
        flow, as_tokens = self._flow, ui.colouring == "tokens"
        width = width or (flow.width if flow else 75)
        if flow is None or (flow.tree, flow.width, flow.as_tokens) != (ui.tree, width, as_tokens):
            flow = self._flow = Flow(ui.tree, width, as_tokens=as_tokens)
        verdicts = ui.notes.verdicts if ui.colouring == "removed" else {}
        tags = {node: f"[{tag(stage)}]" for node, stage in verdicts.items() if stage}
        flow.update(tags | {ui.tree.line.at(turn.after): f"{turn.role}: " for turn in ui.turns() if turn.after})
        return flow

    def rows_wanted(self, ui: Explorer, width: int) -> int:
        if (ui.overlay or ui.focus).preview(ui) or (ui.overlay and ui.overlay.place == "side"):
            return FAR  # or the panes would jump with every preview
        flow = self._laid_out(ui, width - 1)
        flow.row_of(ui.tree.cursor.depth, 12)
        return len(flow.rows)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        tree, predictor = ui.tree, ui.session.predictor
        if not tree.size and ui.session.prompt:
            return Box("Prompt", wrapped(ui.session.prompt.text[: width * height], width, "faint"))
        if preview := (ui.overlay or ui.focus).preview(ui):
            return Box("Prompt", _previewed(ui, preview, width, height), [("preview", "accent")])
        cursor = tree.cursor.depth
        flow = self._laid_out(ui, width - 1)  # one cell is the cursor's
        row = flow.row_of(cursor, height)
        below = min(row + (height > 2), len(flow.rows) - 1)  # keep a little of what follows in view
        flow.top = scrolled(scrolled(flow.top, below, height, len(flow.rows)), row, height, len(flow.rows))
        self.page = height
        shown = flow.rows[flow.top : flow.top + height]
        depths = [piece.depth for pieces in shown for piece in pieces] or [0]
        ui.in_view.depths = (depths[0], depths[-1])
        unseen = window_start(cursor, predictor.model.context) if predictor else 0
        span = selected(ui) or (0, 0)
        rows = [self._row(ui, pieces, y == row, unseen, span) for y, pieces in enumerate(shown, flow.top)]

        walked = cursor > tree.cursor.prompt_length
        whole = tree.line.total(tree.cursor.prompt_length if walked else 0, cursor)
        foot = f"{whole.tokens:,} walked" if walked else "prompt"
        foot += f", logprob {show(whole.logprob, 'logprob')}"
        if ui.notation != "logprob" and (ui.notation == "bits" or (whole.logprob or 0) > -40):
            foot += f" = {ui.show(whole.logprob)}"
        if predictor and predictor.model.identity.precision not in ("table", "recorded"):
            foot += f" · context {cursor - unseen:,}/{predictor.model.context:,}"
        return Box("Prompt", rows, legend(ui), [(foot, "")])

    def _row(self, ui: Explorer, pieces: list[Piece], has_cursor: bool, unseen: int, span: tuple[int, int]) -> Row:
        line, cursor = ui.tree.line, ui.tree.cursor.depth
        row: Row = []
        joined, previous, turns = False, " ", ui.turns()
        for depth, text, is_tag in pieces:
            node = line.at(depth)
            # Within a word, every other token leans, so that boundaries show even between tokens of one colour.
            joined = not joined and text[:1].isalnum() and previous[-1:].isalnum()
            marks = bool(turns) and not any(turn.after < depth <= turn.through for turn in turns)  # the template's
            style = "faint" if is_tag or marks or depth <= unseen else style_of(ui, node) + " joined" * joined
            style = "accent bold" if is_tag and text.endswith(": ") else style
            if len(line.at(depth - 1).children) > 1 and not is_tag:
                style += " underline"
            style += " reverse" if span[0] < depth <= span[1] else " dim" if depth > cursor else ""
            row.append((text, style.strip()))
            previous = text
        if has_cursor:
            row.insert(sum(piece.depth <= cursor for piece in pieces), _CURSOR)
        return row

    def move(self, ui: Explorer, rows: int) -> None:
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
        cursor_row = flow.row_of(ui.tree.cursor.depth, self.page)
        pieces = flow.rows[flow.top + y] if flow.top + y < len(flow.rows) else []
        for piece in pieces:
            x -= cell_len(piece.text)
            if x < (flow.top + y == cursor_row and piece.depth > ui.tree.cursor.depth) or piece is pieces[-1]:
                ui.tree.move(ui.tree.line.at(piece.depth))
                break
        return None


def _previewed(ui: Explorer, preview: Preview, width: int, height: int) -> list[Row]:
    """The text up to the preview, and then the preview, of which the start is always in view."""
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
