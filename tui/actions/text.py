"""Actions that put the user's own text into the tree."""

import os
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tokenwalk.engine.prompt import Prompt
from tokenwalk.engine.sampling.candidates import beginning_with
from tokenwalk.engine.text.files import as_prompt, decode, read_file
from tokenwalk.engine.text.tokens import unfinished
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.errors import InputError, TokenwalkError, reason
from tokenwalk.models.text.vocabulary import Ids, Vocabulary
from tokenwalk.tui.explorer.state import Action, Explorer, Filter
from tokenwalk.tui.overlays.carried import carry_walk
from tokenwalk.tui.overlays.composer import Composer
from tokenwalk.tui.terminal.rows import prose, token_label


def _written(ui: Explorer, nodes: list[Node]) -> list[Node]:
    """The nodes without a first token that only stands for the start of the text."""
    vocabulary = ui.vocabulary
    return nodes[1:] if nodes and nodes[0].token == vocabulary.start else nodes


def _has_special(ui: Explorer, nodes: Sequence[Node]) -> bool:
    specials = set(ui.vocabulary.specials.values())
    return any(node.token in specials for node in nodes)


def type_here(ui: Explorer) -> None:
    tree, cursor = ui.tree, ui.tree.cursor

    def encode(vocabulary: Vocabulary, text: str, special: bool) -> Ids:
        return Prompt(text, special=special).tokens(vocabulary, continuing=cursor.parent is not None)

    def commit(ids: Ids) -> None:
        tree.begin("typing")
        tree.move(tree.extend(cursor, ids, "typed" if cursor.parent else "prompt"))

    before = prose(tree.spell(tree.line.nodes[max(cursor.depth - 8, 0) : cursor.depth]))
    ui.open(Composer(ui, "Type", encode, commit, after=before))


def edit_prompt(ui: Explorer, *, chat: bool = False) -> None:
    tree = ui.tree
    old = tree.line.nodes[: tree.line.tip.prompt_length]
    written = _written(ui, old)
    text = "" if chat else tree.spell(written).decode(errors="replace")
    old_ids, old_special = tuple(node.token for node in old), not chat and _has_special(ui, written)
    walk = tree.line.nodes[len(old) :]

    def encode(vocabulary: Vocabulary, new: str, special: bool) -> Ids:
        unchanged = (new, special) == (text, old_special) and old_ids and not chat
        return old_ids if unchanged else Prompt(new, special=special, chat=chat).context(vocabulary)

    async def commit_with_walk(ids: Ids) -> None:
        tree.new_prompt(ids)
        await carry_walk(ui, walk)

    title = "User turn" if chat else "Edit the prompt"
    carry = commit_with_walk if walk else None
    ui.open(Composer(ui, title, encode, tree.new_prompt, text, special=old_special, carry=carry))


def chat(ui: Explorer) -> None:
    if ui.vocabulary.chat_template is None:
        raise InputError("This model has no chat template.")
    edit_prompt(ui, chat=True)


def heal(ui: Explorer) -> None:
    node = ui.tree.cursor
    if node.parent is None:
        ui.say("There is no token to step back over.")
        return
    piece = ui.tree.pieces[node.token]
    ui.tree.move(node.parent)
    tokens = beginning_with(ui.vocabulary.pieces, piece)
    ui.here.filter = Filter(f"starting with {token_label(piece)}", tokens, healing=True)
    ui.focus = ui.panes.candidates
    ui.say(f"Stepped back. {ui.keymap.name('take')} takes one of these; {ui.keymap.name('dismiss')} shows all.")


async def external_editor(ui: Explorer) -> None:
    tree = ui.tree
    nodes = _written(ui, tree.line.nodes[:])
    before = tree.spell(nodes).decode(errors="replace")
    try:
        command = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi")
        with tempfile.NamedTemporaryFile(prefix="tokenwalk-", suffix=".txt", delete=False) as file:
            file.write(before.encode() + b"\n")
        path = Path(file.name)
    except (OSError, ValueError) as error:
        raise TokenwalkError(f"Cannot start $EDITOR: {reason(error)}") from None
    try:
        status = await ui.host.run_outside([*command, str(path)])
    except OSError as error:
        path.unlink()
        raise InputError(f"Cannot start $EDITOR ({reason(error)}). Set it to your editor's command.") from None
    try:
        if status:
            raise InputError(f"The editor ended with status {status}")
        after = decode(read_file(path), "The edited file", ui.say)
        after = after.removesuffix("\n") if "\r" in before else as_prompt(after)
        if after == before:
            ui.say("The text is unchanged.")
        else:
            await _graft(ui, nodes, after)
    except TokenwalkError as error:
        raise InputError(f"{error}. The tree is unchanged, and your text is in {path}") from None
    path.unlink(missing_ok=True)


async def _graft(ui: Explorer, nodes: list[Node], text: str) -> None:
    """Keep the nodes that the text still starts with, and add the rest of it as a branch."""
    tree, data = ui.tree, text.encode()
    kept, cut, end = tree.line.at(len(tree.line) - len(nodes)), 0, 0
    for node in nodes:
        if not data.startswith(tree.pieces[node.token], end):
            break
        end += len(tree.pieces[node.token])
        if not unfinished(data[max(end - 3, 0) : end]):
            kept, cut = node, end
    rest = Prompt(data[cut:].decode(), special=_has_special(ui, nodes))
    ids = await ui.runner.run(lambda model: rest.tokens(model.vocabulary, continuing=bool(cut)))
    if not cut:
        kept = tree.root
    tree.move(tree.extend(kept, ids, "typed" if cut else "prompt"))
    ui.say(f"Kept {kept.depth:,} tokens, and added {len(ids):,} after them.")


ACTIONS = (
    Action("type", "i", "type your own text here", type_here, "model", opens=True),
    Action("edit", "e", "edit the prompt; old branches stay", edit_prompt, "model", opens=True),
    Action("editor", "E", "edit the text in $EDITOR", external_editor, "model"),
    Action("heal", "H", "step back, and list the tokens that start with the last", heal, "model"),
    Action("chat", "T", "start from a user's turn in the chat template", chat, "model", opens=True),
)
