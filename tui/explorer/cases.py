"""Opening a case as a tree. A run keeps only its walks' texts, so they are drawn again on the same noise."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from tokenwalk.engine.cases.edits import wording_in
from tokenwalk.engine.counting.trials import Trial
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.jobs.odds.job import OddsJob
from tokenwalk.engine.results.branches import Branches
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.text.vocabulary import Ids
from tokenwalk.tui.explorer.counts import show_weights
from tokenwalk.tui.explorer.jobs import Running
from tokenwalk.tui.explorer.state import Explorer


class OpenCase(NamedTuple):
    """A case's trial as it was counted, and the tree of its walks. Without a model there is no tree."""

    trial: Trial
    caveat: str = ""  # why the tree does not hold just those walks
    tree: Tree | None = None
    start: Node | None = None  # the prompt's last token
    tokens: Mapping[str, Ids] = {}  # of the trial's texts
    wording: str = ""

    def is_open(self, ui: Explorer) -> bool:
        return self.tree is ui.tree and self.start is not None and self.start.attached


async def open_case(ui: Explorer, trial: Trial, keep: int | None) -> OpenCase:
    """The new tree counts as unchanged, so it gets a file only with the user's first edit."""
    case = trial._case
    assert case
    try:
        predictor = await ui.session.ready()
        if trial.server_drew or predictor.model.can.whole_replies:  # drawing them again would cost, and give others
            return OpenCase(trial, "These are the recorded replies, without a tree, since a server draws whole ones.")
        start = await ui.runner.run(lambda model: case.start(model.vocabulary))
        # Without its prompt, or the settings of the prompt's request would overrule the case's own.
        placed = replace(case, prompt=Prompt(), place=start, origin="")
        running = Running(OddsJob(n=trial.n), subject=placed, as_command=True, keep=keep)
        await running.until_a_key(ui)
    except TokenwalkError as error:
        reason = (
            "Only the file names its model, so that is not used until you agree." if ui.session.untrusted else error
        )
        return OpenCase(trial, f"These are the recorded replies, without a tree. {reason}")
    today: Trial | None = running.result.results[0].trials[0] if running.result else None
    branches = Branches.after(predictor.keeping(keep), case, start)
    if today and today._branches:
        branches.items.extend(today._branches.items[: today.n])
    tokens = {each.text: each._tokens for each in (today.outcomes if today else ()) if each._tokens is not None}
    missing = [each.text for each in trial.outcomes if each.text not in tokens]

    def grown(model: Predictor) -> tuple[Tree, Node]:
        tree = branches.tree()
        tree.bind(model.model.identity, model.vocabulary)
        end = tree.cursor
        for text in missing:
            with suppress(InputError):  # a table model may lack one of its words
                tokens[text] = Prompt(text).tokens(model.vocabulary, after=tuple(branches.prompt[-2:]))
                tree.extend(end, tokens[text], "typed")
        if (first := tokens.get(trial.commonest_failure or trial.outcomes[0].text)) is not None:
            tree.move(tree.extend(end, first, "typed"))  # so that the current branch goes on with it
        tree.move(end)
        tree.settle()
        return tree, end

    tree, end = await ui.runner.run(grown)
    left = ui.session.autosave
    await ui.session.open(Autosave(ui.session.library, tree))
    if today:
        show_weights(ui, end, today)
        tree.settle()
    if left.on_disk:
        ui.say(f"The tree that you changed is saved as {left.name}.")
    caveat = _difference(trial, today) if today and running.whole else _STOPPED
    return OpenCase(trial, caveat, tree, end, tokens, wording_in(predictor.vocabulary, branches.prompt))


_STOPPED = (
    "Stopped early: the replies that were not yet drawn are in the tree as typed text, and are not counted there."
)


def _difference(recorded: Trial, today: Trial) -> str:
    """Say how the walks that were drawn again differ from the recorded ones, if they do."""
    differing = sum(a != b for a, b in zip(recorded.by_stream(), today.by_stream(), strict=True))
    if not differing:
        return ""
    names = [f"{each.model:.60} {each.precision}" for each in (recorded, today)]
    models = "" if names[0] == names[1] else f" The run was made on {names[0]}, and this is {names[1]}."
    passing = "" if today.matched is None else f", and {today.matched:,} now pass"
    return (
        f"{differing:,} of {today.n:,} walks come out differently here{passing}.{models} "
        "Below are the recorded ones; the Tree's counts are the new ones."
    )
