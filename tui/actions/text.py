"""Actions that put the user's own text into the tree."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tokenwalk.engine.inputs.files import unix_lines
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.sampling.candidates import beginning_with
from tokenwalk.engine.storage.formats.files import write_file
from tokenwalk.engine.text.numbers import counted
from tokenwalk.engine.tree import rewording
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.rewording import Rewording, Wording, wording_of
from tokenwalk.models.errors import InputError
from tokenwalk.models.files.source import TOY
from tokenwalk.models.table import TableModel, read_table
from tokenwalk.tui.actions.chat import edit_turn_outside, edit_turns
from tokenwalk.tui.explorer.editor import edit_outside
from tokenwalk.tui.explorer.state import Action, Explorer, Filter
from tokenwalk.tui.explorer.wording import apply_change, apply_edit, replace_prompt
from tokenwalk.tui.overlays.carried import compare_wordings
from tokenwalk.tui.overlays.composer import Composer
from tokenwalk.tui.overlays.entry import Confirm
from tokenwalk.tui.terminal.rows import prose, token_label


def type_here(ui: Explorer) -> None:
    tree, cursor = ui.tree, ui.tree.cursor

    async def commit(text: str, special: bool) -> None:
        prompt, after = Prompt(text, special=special), tuple(ui.ids()[-2:]) if cursor.parent else None
        ids = await ui.runner.run(lambda predictor: prompt.tokens(predictor.vocabulary, after=after))
        if cursor.parent:
            tree.begin("typing")
            tree.move(await ui.session.extend(cursor, ids, "typed"))
        elif ids:
            await ui.session.new_prompt(ids)

    before = prose(tree.spell(tree.line.nodes[max(cursor.depth - 8, 0) : cursor.depth]))
    ui.open(Composer(ui, "Type", commit, after=before))


def edit(ui: Explorer) -> None:
    if ui.turns():
        edit_turns(ui)
        return
    wording = wording_of(ui.tree, ui.vocabulary)

    async def commit(text: str, special: bool) -> None:
        if composer.was_cleared and text != wording.text:  # nothing of the old text is meant to come along
            prompt = Prompt(text, special=special)
            await replace_prompt(ui, await ui.runner.run(lambda model: prompt.context(model.vocabulary)))
        else:
            await _reword(ui, wording, text, special)

    async def compare(text: str, special: bool) -> None:
        await compare_wordings(ui, await _reword(ui, wording, text, special))

    advice = "What follows a change comes along. Ctrl+R shows how it moved; Ctrl+U clears."
    composer = Composer(
        ui, "Edit", commit, wording.text, at=wording.caret, special=wording.special, compare=compare, advice=advice
    )
    ui.open(composer)


async def _reword(ui: Explorer, wording: Wording, text: str, special: bool) -> dict[Node, Node]:
    if (text, special) == (wording.text, wording.special):
        ui.say("The text is unchanged.")
        return {}
    change = await ui.runner.run(lambda model: rewording.change_to(wording, text, model.vocabulary, special=special))
    return await apply_edit(ui, change)


async def external_editor(ui: Explorer) -> None:
    if ui.turns():
        await edit_turn_outside(ui)
        return
    wording = wording_of(ui.tree, ui.vocabulary)

    async def take(text: str) -> None:
        await _reword(
            ui,
            wording,
            text.removesuffix("\n") if "\r" in wording.text else unix_lines(text).removesuffix("\n"),
            wording.special,
        )

    await edit_outside(ui, wording.text + "\n", ".txt", take)


async def edit_table(ui: Explorer) -> None:
    model, session = ui.tree.model, ui.session
    if model.precision != "table" or model.source is None:
        raise InputError(
            f"{model.name} is not a table model. To try one, press {ui.keymap.name('model')} and choose toy."
        )
    draft = ("table", model.source)

    async def take(source: str) -> None:
        ui.drafts[draft] = source
        vocabulary = TableModel("the table", source).vocabulary
        try:
            vocabulary.encode(ui.tree.spell(list(ui.tree.root.subtree())).decode())
        except InputError as error:
            raise InputError(f"The tree has a word that is gone, so give it a weight of 0: {error}") from None
        scene = ui.notes.scene
        await session.switch_model(replace(session.choice, source=source))
        session.notices.clear()  # they would name the two tables alike
        ui.notes.scene = scene
        ui.tree.edited = True  # the new table is nowhere else
        del ui.drafts[draft]
        ui.say("A copy of the tree now holds the edited table, and is scored by it.")
        with suppress(InputError):
            if model.name != TOY and await session.on_disk(lambda _: read_table(model.name)) == model.source:
                ui.open(Confirm(f"Save the table to {model.name} too?", lambda: save(source)))

    async def save(source: str) -> None:
        await session.on_disk(lambda _: write_file(Path(model.name), source, replace=True))
        ui.say(f"Saved {model.name}.")

    await edit_outside(ui, ui.drafts.get(draft, model.source), ".toml", take)


async def switch_start(ui: Explorer) -> None:
    tree, start = ui.tree, ui.vocabulary.start
    if ui.vocabulary.beginning is not None:
        raise InputError("This model's tokenizer puts its start token before every text.")
    nodes, had = tree.line.nodes[:], tree.line.ids[:1] == [start]
    if had and len(nodes) == 1:
        raise InputError("The start token is all that there is: an empty prompt needs it.")
    tokens, shift = (tuple(tree.line.ids[1:]), 1) if had else ((start, *tree.line.ids), -1)
    sources = {index: index + shift for index in range(len(tokens)) if index + shift >= 0}
    await apply_change(ui, Rewording(tree.root, nodes, tokens, sources, int(not had)), "start token")
    ui.say(f"The text now starts {'without' if had else 'with'} {token_label(ui.vocabulary.pieces[start])}.")


def keep_opening(ui: Explorer) -> None:
    tree, predictor = ui.tree, ui.session.predictor
    assert predictor
    count, context = tree.cursor.depth, predictor.model.context
    if count >= context:
        raise InputError(
            f"The model's context is {context:,} tokens. Put the cursor within that, after what must stay."
        )
    tree.keep_opening(count, context)
    kept = f"The model always sees the text up to here, {counted(count, 'token')}" if count else "No opening is kept"
    ui.say(f"{kept}. What lies past its context is scored anew.")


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


ACTIONS = (
    Action("type", "i", "type your own text here", type_here, "model", opens=True),
    Action(
        "edit", "e", "edit the text, or a chat's turns; the old wording stays as a branch", edit, "model", opens=True
    ),
    Action("editor", "E", "edit the text, or one turn of a chat, in $EDITOR", external_editor, "model"),
    Action("heal", "H", "step back, and list the tokens that start with the last", heal, "model"),
    Action("keep", "", "keep the text before the cursor in the model's context for good", keep_opening, "model"),
    Action("bos", "", "put the start token before the text, or take it away", switch_start, "model"),
    Action("edit-table", "", "edit a table model in $EDITOR, and score the tree again", edit_table, "model"),
)
