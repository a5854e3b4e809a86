"""Actions on a branch that is a conversation."""

import json

from tokenwalk.engine.inputs.files import unix_lines
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.text.numbers import counted
from tokenwalk.engine.text.turns import Turn, turns_of
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.rewording import change_of_ids
from tokenwalk.engine.tree.turns import messages_of, next_turn, with_a_system_turn, with_texts
from tokenwalk.models.errors import InputError
from tokenwalk.models.load import Choice
from tokenwalk.tui.explorer.clipboard import to_clipboard
from tokenwalk.tui.explorer.editor import edit_outside
from tokenwalk.tui.explorer.state import Action, Explorer
from tokenwalk.tui.explorer.wording import apply_edit
from tokenwalk.tui.overlays.carried import compare_wordings
from tokenwalk.tui.overlays.composer import Composer
from tokenwalk.tui.overlays.conversation import Conversation
from tokenwalk.tui.overlays.models import Models

SMALL_CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def user_turn(ui: Explorer) -> None:
    """After the last reply that the cursor has reached; before any, it starts the conversation anew."""
    tree, turns = ui.tree, ui.turns()
    replies = [turn for turn in turns if turn.role == "assistant" and turn.after < tree.cursor.depth]
    is_example = not (tree.edited or ui.session.autosave.on_disk or turns)

    async def further(text: str, special: bool) -> None:
        ids = await ui.runner.run(lambda model: next_turn(model.vocabulary, text, special=special))
        tree.begin("user turn")
        tree.end_prompt(await ui.session.extend(tree.line.at(replies[-1].through), ids, "prompt"))

    async def switch(choice: Choice) -> None:
        await ui.session.switch_model(choice)
        if ui.vocabulary.chat_template is None:
            raise InputError(f"{choice.name} has no chat template either.")
        if is_example:
            ui.session.notices.clear()  # they are about carrying a text that is about to go
        _start_conversation(ui, replacing=is_example)

    if ui.vocabulary.chat_template is None:
        ui.open(Models("A chat needs a model with a chat template", switch, SMALL_CHAT_MODEL))
    elif replies:
        ui.open(Composer(ui, "User turn", further, after=replies[-1].text.replace("\n", " ")))
    else:
        _start_conversation(ui, replacing=is_example)


def _start_conversation(ui: Explorer, *, replacing: bool) -> None:
    """`replacing`: the tree holds only the text that the app started with, which need not stay."""

    async def commit(texts: list[str]) -> None:
        prompt = Prompt(texts[1], chat=True, system=texts[0] or None)
        ids = await ui.runner.run(lambda model: prompt.context(model.vocabulary))
        await (ui.session.start_over(ids) if replacing else ui.session.new_prompt(ids))

    ui.open(Conversation(ui, [("system", with_a_system_turn(ui.turns())[0].text), ("user", "")], commit, chosen=1))


def _turn_to_edit(ui: Explorer, turns: list[Turn]) -> tuple[int, int | None]:
    """The number of the turn that the cursor is in, and the caret's place there. Otherwise it is the system turn."""
    tree, depth = ui.tree, ui.tree.cursor.depth
    for number, turn in enumerate(turns):
        if turn.after < depth <= turn.through and not ui.overlays:
            after = tree.spell(tree.line.nodes[depth : turn.through]).decode(errors="replace")
            return number, len(turn.text) - len(after)
    return 0, None


async def _reword_turns(ui: Explorer, texts: list[str]) -> dict[Node, Node]:
    tree = ui.tree
    old = tuple(tree.line.ids)
    new = await ui.runner.run(lambda model: with_texts(model.vocabulary, old, texts))
    if new == old:
        ui.say("The conversation is unchanged.")
        return {}
    twins = await apply_edit(ui, change_of_ids(tree, new))
    if tree.cursor.depth < (end := tree.line.tip.prompt_length):  # where the next reply is drawn
        tree.move(tree.line.at(end))
    return twins


def edit_turns(ui: Explorer) -> None:
    turns = with_a_system_turn(ui.turns())
    chosen, at = _turn_to_edit(ui, turns)

    async def commit(texts: list[str]) -> None:
        await _reword_turns(ui, texts)

    async def compare(texts: list[str]) -> None:
        await compare_wordings(ui, await _reword_turns(ui, texts))

    ui.open(Conversation(ui, [(turn.role, turn.text) for turn in turns], commit, chosen=chosen, at=at, compare=compare))


async def edit_turn_outside(ui: Explorer) -> None:
    turns = with_a_system_turn(ui.turns())
    chosen, texts = _turn_to_edit(ui, turns)[0], [turn.text for turn in turns]

    async def take(text: str) -> None:
        texts[chosen] = (text if "\r" in turns[chosen].text else unix_lines(text)).removesuffix("\n")
        await _reword_turns(ui, texts)

    await edit_outside(ui, texts[chosen] + "\n", ".txt", take)


async def copy_messages(ui: Explorer) -> None:
    """Up to the cursor, so that before a reply it is the request that draws one."""
    if not (turns := ui.turns()):
        raise InputError(f"This branch is not a conversation; {ui.keymap.name('chat')} starts one.")
    tree = ui.tree
    end = max(tree.cursor.depth, turns[-1].after if tree.cursor.depth < tree.line.tip.prompt_length else 0)
    messages = messages_of(turns_of(ui.vocabulary, tree.line.ids[:end]))
    await to_clipboard(ui, json.dumps(messages, ensure_ascii=False, indent=2), counted(len(messages), "message"))


ACTIONS = (
    Action("chat", "T", "add a user's turn after the reply, or start a conversation", user_turn, "model", opens=True),
    Action("copy-messages", "", "copy the conversation up to the cursor as JSON messages", copy_messages, "model"),
)
