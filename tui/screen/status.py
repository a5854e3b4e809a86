"""The lines around the panes: the header, the messages and the footer."""

from collections.abc import Sequence

from tokenwalk.engine.text.numbers import chance
from tokenwalk.engine.tree.navigation import branch_head
from tokenwalk.engine.tree.node import Node
from tokenwalk.tui.explorer.keymap import key_name
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.panes.words import word_at, word_logprob
from tokenwalk.tui.terminal.cells import cell_len, head
from tokenwalk.tui.terminal.rows import Row, Span, spread, tail, token_label, width_of, wrapped

_USUAL = [
    ("take", "take"),
    ("draw", "draw"),
    ("back", "back"),
    ("walks", "walks"),
    ("edit", "edit"),
    ("sampler", "sampler"),
    ("sentences", "sentences"),
    ("continue", "continue"),
    ("undo", "undo"),
    ("next-pane", "pane"),
]


def header(ui: Explorer, width: int) -> Row:
    tree, autosave = ui.tree, ui.session.autosave
    facts = [f"token {tree.cursor.depth:,}/{len(tree.line):,}"]
    if (first := branch_head(tree)) and first.parent:
        facts.append(f"branch {tree.runs.place(first) + 1}/{len(first.parent.children)}")
    if scene := ui.notes.scene:
        title = f": {head(scene.scene.title, width // 3)}" if scene.scene.title else ""
        facts = [f"scene {scene.index + 1}/{scene.count}{title}"]
    if autosave.fault:
        saved = ("NOT SAVED", "warning reverse")
    elif autosave.on_disk:
        saved = (f"saved as {autosave.name}" if width >= 80 + cell_len(autosave.name or "") else "saved", "faint")
    else:
        saved = ("saving" if tree.edited and tree.size else "unchanged", "faint")
    right = [(" · ".join([*facts, ""]), "faint"), saved, (" ", "")]
    precision = (f" {tree.model.precision}", "warning" if tree.model.precision == "int8" else "faint")
    name = tail(
        f"{tree.model.name} {tree.model.served or ''}".strip(), max(width - width_of([*right, precision]) - 14, 4)
    )
    return spread([(" tokenwalk  ", "accent bold"), (name, "bold"), precision], right, width)


def describe(ui: Explorer, node: Node) -> str:
    """A token of the text: what it is, and how it came to be."""
    piece = ui.tree.pieces[node.token]
    story = {"prompt": "from the prompt", "carried": "carried over from the old wording"}.get(node.origin, node.origin)
    if node.rank:
        story += f" at rank {node.rank:,}"
    if node.sampler:
        story += "".join(f", {node.sampler.describe(stage)}" for stage in node.sampler.active)
    if stage := ui.notes.verdicts.get(node) if ui.colouring == "removed" else None:
        story += f"; {stage} would remove it"
    story += "; a first token has no chance of its own" if node.depth == 1 else f"; {ui.show(node.logprob)}"
    if ui.colouring == "words":
        story += f"; its word {chance(word_logprob(ui.tree, *word_at(ui.tree, node.depth)), 'bits')}"
    if ui.zoomed or ui.colouring == "tokens":
        story += f"; id {node.token}, bytes {piece.hex(' ')}"
    mark = "" if node.bookmark is None else f" ★ {node.bookmark}"
    return f"{token_label(piece):.40}  {story}{mark}"


def _past_the_context(ui: Explorer) -> str:
    way = "moves the ‖" if ui.tree.keep else "saves a part"
    return f"Past the context: the model no longer sees the grey text. {ui.keymap.name('keep')} {way}."


def messages(ui: Explorer, width: int, height: int) -> list[Row]:
    session, cursor, key = ui.session, ui.tree.cursor, ui.keymap.name
    rows: list[Row] = []

    def add(text: str, style: str = "", most: int = 3) -> None:
        rows.extend([[(text, style)]] if most == 1 else wrapped(text, width - 2, style)[:most])

    if session.autosave.fault:
        add(f"Not saved: {session.autosave.fault}. Work goes on, and {key('export')} exports the tree.", "warning", 2)
    if scene := ui.notes.scene:
        lines = [row for line in scene.scene.note.split("\n") for row in wrapped(line, width - 4) or [[]]]
        rows += [[("▌ ", "accent"), *row] for row in lines[: max(height // 6, 4)]]
    lasting = len(rows)
    if ui.job:
        add(f"{ui.activity}; any key stops it", "accent", 1)
    elif (progress := ui.runner.progress) and progress[2] == 100 and not session.loading:
        add(f"{progress[0]}: {progress[1]}%", "accent", 1)
    elif ui.keys_waiting and (session.loading or ui.candidates() is None):
        add(f"Waiting for the model, with {ui.keys_waiting} more pressed ahead", "faint", 1)
    elif ui.message:
        add(ui.message, ui.message_style)
    elif ui.trouble and ui.candidates():
        add(f"{ui.trouble} ({key('retry')} tries again)", "warning")
    elif ui.overlay and (not scene or ui.overlay.types):
        add(ui.overlay.advice(ui), "faint", 1)
    elif scene:
        pass
    elif cursor.parent and cursor.origin in ("prompt", "typed") and ui.tree.pieces[cursor.token].endswith(b" "):
        add(f"The text ends in a space, but words bring their own. {key('heal')} heals it.", "warning", 1)
    elif ui.hidden() and (cursor is ui.tree.line.tip or ui.telling_story):
        add(_past_the_context(ui), "", 2)
    elif (
        cursor.parent
        and not ui.telling_story
        and (cursor.origin != "prompt" or (cursor.next and cursor.next.origin == "prompt") or ui.zoomed)
    ):
        add(describe(ui, cursor), "", 1)
    if ui.overlay and ui.message and ui.message_style == "accent":  # under the greeting
        add(ui.overlay.advice(ui), "faint", 1)
    elif len(rows) == lasting and not scene:
        rows.append([])  # the line is always there, so that the panes do not jump
    return [[(" ", ""), *row] for row in rows]


def footer(ui: Explorer, width: int) -> tuple[Row, list[tuple[int, str]]]:
    """The row, and for clicks the column at which each of its keys ends."""
    overlay, key = ui.overlay, ui.keymap.key
    if overlay and (overlay.types or overlay.place == "bottom"):
        return _keys(overlay.keys(ui), [(" ", ""), (" typing ", "accent reverse")] if overlay.types else [])
    wanted = [(key("next-scene"), "next scene")] if ui.notes.scene else []
    closing = [("escape", "back"), (key("help"), "help")]
    if overlay:
        wanted[:0] = [(own, text) for own, text in overlay.keys(ui) if own not in ("q", "escape")]
    elif ui.notes.scene and not ui.zoomed:
        wanted += [(key("previous-scene"), "previous"), (key("bookmarks"), "all scenes")]
        closing = [(key("dismiss"), "hide the note"), (key("help"), "help"), (key("quit"), "quit")]
    else:
        wanted += [(key("dismiss"), "cases")] if ui.can_go_home else []
        wanted += [(key(id), text) for id, text in ui.focus.footer_of(ui) or _USUAL]
        closing = closing if ui.zoomed else [(key("palette"), "more"), (key("help"), "help"), (key("quit"), "quit")]
    for count in range(len(wanted), -1, -1):
        row, ends = _keys([*wanted[:count], *closing])
        if ends[-1][0] <= width:
            break
    return row, ends


def _keys(keys: list[tuple[str, str]], start: Sequence[Span] = ()) -> tuple[Row, list[tuple[int, str]]]:
    row, ends = list(start), []
    for key, text in keys:
        row += [(("  " if row else " ") + key_name(key), "accent bold"), (f" {text}", "")]
        ends.append((width_of(row), key))
    return row, ends
