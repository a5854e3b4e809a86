"""Actions on a branch that is a conversation."""

import json

from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.text.numbers import counted
from tokenwalk.engine.tree.turns import next_turn
from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.clipboard import to_clipboard
from tokenwalk.tui.explorer.state import Action, Explorer
from tokenwalk.tui.overlays.composer import Composer


def user_turn(ui: Explorer) -> None:
    """After the last reply that the cursor has reached; before any, it starts the conversation anew."""
    if ui.vocabulary.chat_template is None:
        raise InputError("This model has no chat template.")
    tree, turns = ui.tree, ui.turns()
    replies = [turn for turn in turns if turn.role == "assistant" and turn.after < tree.cursor.depth]
    system = turns[0].text if turns and turns[0].role == "system" else None

    async def first(text: str, special: bool) -> None:
        prompt = Prompt(text, special=special, chat=True, system=system)
        await ui.session.new_prompt(await ui.runner.run(lambda model: prompt.context(model.vocabulary)))

    async def further(text: str, special: bool) -> None:
        ids = await ui.runner.run(lambda model: next_turn(model.vocabulary, text, special=special))
        tree.begin("user turn")
        tree.end_prompt(await ui.session.extend(tree.line.at(replies[-1].through), ids, "prompt"))

    after = replies[-1].text.replace("\n", " ") if replies else ""
    ui.open(Composer(ui, "User turn", further if replies else first, after=after))


async def copy_messages(ui: Explorer) -> None:
    turns = ui.turns()
    if not turns:
        raise InputError(f"This branch is not a conversation; {ui.keymap.name('chat')} starts one.")
    messages = [
        {"role": turn.role, "content": turn.text} for turn in turns if turn.text or turn not in (turns[0], turns[-1])
    ]
    await to_clipboard(ui, json.dumps(messages, ensure_ascii=False, indent=2), counted(len(messages), "message"))


ACTIONS = (
    Action("chat", "T", "add a user's turn after the reply, or start a conversation", user_turn, "model", opens=True),
    Action("copy-messages", "", "copy the conversation as JSON messages", copy_messages, "model"),
)
