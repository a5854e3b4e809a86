"""Actions on the sampler."""

from collections.abc import Awaitable, Callable

from tokenwalk.engine.limits import plain
from tokenwalk.tui.explorer import controls
from tokenwalk.tui.explorer.clipboard import to_clipboard
from tokenwalk.tui.explorer.state import Action, Explorer
from tokenwalk.tui.overlays.control import StageList
from tokenwalk.tui.overlays.pipeline import Pipeline
from tokenwalk.tui.overlays.projects import Projects
from tokenwalk.tui.terminal.rows import token_label

BAN, BOOST = -100.0, 2.0
PROSE = {"temperature": 0.8, "min-p": 0.05, "dry-multiplier": 0.8}  # cuts the tail, and stops the loops that follow


def _biasing(change: Callable[[float], float]) -> Callable[[Explorer], Awaitable[None]]:
    async def bias(ui: Explorer) -> None:
        if (token := ui.highlighted(await ui.await_candidates())) is None:
            return
        value = change(ui.tree.sampler.bias(token))
        ui.set_sampler(ui.tree.sampler.with_bias(token, value))
        name, key = token_label(ui.vocabulary.pieces[token]), ui.keymap.name("ban")
        ui.say(f"{name} has logit bias {plain(value)} everywhere; {key} lifts it." if value else f"{name} has no bias.")

    return bias


ban = _biasing(lambda bias: 0 if bias else BAN)


boost = _biasing(lambda bias: min(max(bias, 0) + BOOST, 100))


def focus_sampler(ui: Explorer) -> None:
    ui.focus = ui.panes.candidates if ui.focus is ui.panes.sampler else ui.panes.sampler


def offer_writers_sampler(ui: Explorer) -> None:
    """Once, and only to someone who has not set the sampler."""
    if not (ui.has_offered_prose or ui.tree.sampler.active):
        ui.has_offered_prose = True
        ui.say(f"At temperature 1, most sentences wander. {ui.keymap.name('prose')} sets a writer's sampler.", "accent")


def writers_sampler(ui: Explorer) -> None:
    ui.set_sampler(ui.tree.sampler.updated(PROSE))
    stages = ", ".join(map(ui.tree.sampler.describe, ui.tree.sampler.active))
    ui.say(f"The sampler is now {stages}; {ui.keymap.name('undo')} undoes it.")


async def copy_flags(ui: Explorer) -> None:
    await to_clipboard(ui, ui.tree.sampler.flags(), ui.tree.sampler.flags())


ACTIONS = (
    Action("sampler", "s", "go to the sampler, where arrows adjust and digits type", focus_sampler),
    Action(
        "add-stage", "", "add a stage: top-p, DRY, XTC, a regex, a schema…", lambda ui: ui.open(StageList()), opens=True
    ),
    Action("less", "-", "lower the chosen control", lambda ui: controls.adjust(ui, -1)),
    Action("more", "+", "raise the chosen control", lambda ui: controls.adjust(ui, 1)),
    Action("off", "x", "switch the chosen control off", controls.switch_off),
    Action("earlier", "<", "run the chosen stage earlier", lambda ui: controls.reorder(ui, -1)),
    Action("later", ">", "run the chosen stage later", lambda ui: controls.reorder(ui, 1)),
    Action("ban", "b", "ban the highlighted token, or lift its bias", ban, "model"),
    Action("boost", "B", "boost the highlighted token", boost, "model"),
    Action(
        "pipeline",
        "V",
        "pipeline view: each stage, a plot, 1,000 draws",
        lambda ui: ui.open(Pipeline()),
        "model",
        opens=True,
    ),
    Action("prose", "", "set a writer's sampler: temperature 0.8, min-p and DRY", writers_sampler),
    Action("copy-flags", "", "copy the settings as command-line flags", copy_flags),
    Action(
        "settings-for",
        "",
        "the settings for llama-server, vLLM, Ollama or transformers",
        lambda ui: ui.open(Projects()),
        opens=True,
    ),
)
