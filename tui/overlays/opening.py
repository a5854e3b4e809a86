"""A new tree's first moment: its example prompt, selected, so that typing replaces it."""

from contextlib import suppress

from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.files.source import is_table
from tokenwalk.models.load import load_vocabulary
from tokenwalk.tui.explorer.session import OPENING
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.composer import Composer

ADVICE = "Type a prompt, or Enter for this one. New here? `tokenwalk learn` is a lesson."


def ask_for_prompt(ui: Explorer) -> None:
    session, example, made_up = ui.session, OPENING.text, is_table(ui.session.choice.name)
    with suppress(TokenwalkError):  # loading it will say why
        example = load_vocabulary(session.choice).example if made_up else example

    async def commit(text: str, special: bool) -> None:
        prompt = Prompt(text, special=special)
        if (text, special) == (example, False):
            return
        if session.prompt and not made_up:  # the model is still loading, and takes this in place of the example
            session.prompt = prompt
        with suppress(TokenwalkError):  # the Next token pane says why, and the prompt waits for another try
            await session.ready()
        if session.predictor:
            await session.start_over(await ui.runner.run(lambda model: prompt.context(model.vocabulary)))

    ways = f"or Esc, then {ui.keymap.name('chat')} for a chat, or {ui.keymap.name('model')} for another model"
    ui.open(Composer(ui, "Prompt", commit, example, selected=True, advice=ADVICE, corner=ways))
