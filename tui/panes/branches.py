"""What the Tree pane's two views say of a branch."""

from collections.abc import Sequence

from tokenwalk.engine.text.numbers import total_chance
from tokenwalk.engine.text.turns import abridged
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.runs import Run
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.terminal.cells import cell_len, head
from tokenwalk.tui.terminal.rows import Row, prose, tail, token_label

CURSOR = "▌"
STAYING = (  # the actions that leave the Tree's highlight where it is, and do not act on it
    *("up", "down", "page-up", "page-down", "top", "bottom"),
    *("dismiss", "notation", "colouring", "help", "quit"),
)
_COMPARED = 50  # siblings


def run_text(ui: Explorer, run: Run, room: int, onward: Sequence[Run] = ()) -> str:
    """Its text, and that of the runs `onward`. It may pass `room`, but the cursor, if it is in it, never does."""
    tree, nodes = ui.tree, run.nodes
    at = tree.cursor.depth - run.head.depth + 1 if tree.runs.of(tree.cursor) is run else 0
    reach = 4 * room  # tokens, as a letter may take several

    def text(some: list[Node]) -> str:
        return prose(abridged(tree.vocabulary, tree.spell(some)))

    prompt = run.end.prompt_length
    if run.head.parent is None and prompt and not 0 < at <= prompt and ui.turns():  # the Prompt pane has the chat
        said = text(nodes[prompt + 1 : at][-reach:]) + CURSOR * bool(at) + text(nodes[max(at, prompt + 1) :][:reach])
        return f"(the conversation) {tail(said, max(room - 20, 8)) if at else said}".rstrip()
    after = text([*nodes[at : at + reach], *(node for each in onward for node in each.nodes[:reach])])[: 3 * room]
    if not at:
        return _opening(tree, run, after) if after or run.head.parent else "(start)"
    before = _opening(tree, run, text(nodes[: min(at, reach)]))
    if at > reach or cell_len(before) >= room - bool(after):
        start = head(before, room // 4)
        before = start + tail(text(nodes[max(at - reach, 0) : at]), room - cell_len(start) - 1 - bool(after))
    return before + CURSOR + after


def _opening(tree: Tree, run: Run, text: str) -> str:
    """A branch's leading space is shown only where it may be all that tells the branch from another."""
    if not text.startswith(" "):
        return text
    others = tree.runs.ranked(run.head.parent)[:_COMPARED] if run.head.parent else []
    alike = any(tree.pieces[each.token][:1] == text[1:2].encode()[:1] for each in others)
    return token_label(b" ") + text[1:] if alike or not text[1:2].strip() else text[1:]


def marks(runs: Sequence[Run], hidden: int, room: int) -> Row:
    """The last bookmark in these runs, and the number of branches that are folded away."""
    marked = [run.marks[-1] for run in runs if run.marks]
    label = f"  ★ {marked[-1].bookmark}".rstrip() if marked else ""
    return [(head(label, max(room, 3)), "accent"), (f"  +{hidden:,}" if hidden else "", "faint")]


def path_foot(ui: Explorer, end: Node, more: float | None = 0.0) -> Row:
    """The chance of the path from the prompt to this node, plus `more`."""
    tree, node, total = ui.tree, end, more
    while node not in tree.line:
        run = tree.runs.of(node)
        assert run.head.parent
        if node.depth > end.prompt_length and total is not None:
            own = (
                run.logprob if run.head.depth > end.prompt_length else _sum(run.nodes[end.prompt_length - node.depth :])
            )
            total = None if own is None else total + own
        node = run.head.parent
    trunk = tree.line.total(min(end.prompt_length, node.depth), node.depth).logprob
    whole = None if total is None or trunk is None else total + trunk
    if end.depth == end.prompt_length and more == 0:
        return []
    return [("this path ", "faint"), (total_chance(whole, ui.notation), "")]


def _sum(nodes: list[Node]) -> float | None:
    return None if any(node.logprob is None for node in nodes) else sum(node.logprob or 0 for node in nodes)
