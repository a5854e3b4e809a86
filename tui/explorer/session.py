"""The open tree and the model that it grows under."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from tokenwalk.engine.predictor import Predictor
from tokenwalk.engine.prompt import Prompt
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import check_sampler, check_usable
from tokenwalk.engine.storage.autosave import Autosave, rescue
from tokenwalk.engine.storage.library import Library, name_for
from tokenwalk.engine.tree.transfer import carry, fits
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, TokenwalkError, reason
from tokenwalk.models.load import Choice
from tokenwalk.models.model import Identity, Ids, Stop
from tokenwalk.tui.explorer.runner import Runner

OPENING = Prompt("Once upon a")


def new_autosave(library: Library, choice: Choice, sampler: Sampler, name: str | None = None) -> Autosave:
    return Autosave(library, Tree(Identity(choice.name, "", choice.precision), sampler), name)


class Session:
    def __init__(self, autosave: Autosave, choice: Choice, prompt: Prompt | None, runner: Runner) -> None:
        self.autosave, self.library, self.choice, self.runner = autosave, autosave.library, choice, runner
        self.prompt = prompt  # waiting for a vocabulary
        self.failure: TokenwalkError | None = None  # why there is no model
        self.notices: list[str] = []  # for the user to read
        self.rescued: list[str] = []  # where trees went that could not be saved, to be said again at the end
        self.starting = True  # until a model is attached or another tree opened: all is as the command line gave it
        self.notify: Callable[[], None] = lambda: None  # may be called from any thread
        self.on_loaded: Callable[[], None] = lambda: None
        self._early: tuple[Future[Predictor], Stop] | None = runner.start_loading(choice)
        self._loading: asyncio.Task[None] | None = None
        runner.notify = lambda: self.notify()
        self._adopt(autosave)

    @property
    def tree(self) -> Tree:
        return self.autosave.tree

    @property
    def predictor(self) -> Predictor | None:
        return self.runner.predictor

    @property
    def loading(self) -> bool:
        return self.predictor is None and self.failure is None

    def load(self) -> None:
        """Load the chosen model in the background. The tree can be read meanwhile."""
        if self._loading:
            self._loading.cancel()
        self.runner.predictor = self.failure = None
        job, self._early = self._early or self.runner.start_loading(self.choice), None
        self._loading = asyncio.create_task(self._finish_loading(*job))

    async def ready(self) -> Predictor:
        while self.loading and self._loading:
            await asyncio.wait([self._loading])
        if self.predictor is None:
            raise self.failure or TokenwalkError("no model is loaded")
        return self.predictor

    async def switch_model(self, choice: Choice) -> None:
        """If the new model cannot be had, a model that was already loaded stays."""
        if self.loading and self._loading:
            self._loading.cancel()
            self.failure = TokenwalkError(f"loading {self.choice.name} was stopped")
        await self._attach(await self.runner.finish(*self.runner.start_loading(choice)))
        self.choice, self.failure = choice, None

    async def open(self, autosave: Autosave, prompt: Prompt | None = None) -> None:
        """Go to another tree, and to its own model if that is another."""
        try:
            self.release()
        except TokenwalkError:
            autosave.close()
            raise
        self._adopt(autosave)
        self.prompt, self.starting = prompt, False
        wanted, predictor = autosave.tree.model, self.predictor
        if predictor and (wanted.name, wanted.precision) == (
            predictor.model.identity.name,
            predictor.model.identity.precision,
        ):
            await self._attach(predictor)
        else:
            self.choice = Choice.of(wanted, self.choice.threads) if autosave.tree.size else self.choice
            self.load()

    def check(self, sampler: Sampler) -> None:
        if self.predictor:
            check_usable(sampler, self.predictor.model.top_n is not None)

    def conform(self) -> None:
        """Drop the settings that the model cannot use, which a flag, a file or an undo may have brought."""
        if self.predictor is None:
            return
        tree, model = self.tree, self.predictor.model
        size = len(model.vocabulary)
        for token in [token for token, _ in tree.sampler.biases if token >= size]:
            tree.sampler = tree.sampler.with_bias(token, 0)
            self.notices.append(f"The logit bias of id {token} is dropped: the ids are 0 to {size - 1}.")
        if model.top_n is not None and "repetition-penalty" in tree.sampler.active:
            tree.sampler = tree.sampler.with_value("repetition-penalty", 1)
            self.notices.append("The repetition penalty is off: a server gives no raw logits.")

    def release(self) -> None:
        """Finish saving, or else export the tree. If neither works, this raises and the tree stays open."""
        self.autosave.flush()
        if self.autosave.fault and self.tree.edited:
            if (path := rescue(self.tree)) is None:
                raise TokenwalkError(f"This tree could not be saved anywhere: {self.autosave.fault}")
            self.rescued.append(f"The tree could not be saved. To get it back: tokenwalk import {path}")
            self.notices.append(self.rescued[-1])
        self.autosave.close()

    def _adopt(self, autosave: Autosave) -> None:
        self.autosave = autosave
        autosave.notify = lambda: self.notify()
        if autosave.in_use:
            self.notices.append(f"{autosave.in_use} is open in another tokenwalk, so changes here go to a copy.")

    async def _finish_loading(self, future: Future[Predictor], stop: Stop) -> None:
        try:
            await self._attach(await self.runner.finish(future, stop))
        except TokenwalkError as error:
            self.failure = error
        except Exception as error:
            self.failure = TokenwalkError(f"cannot load {self.choice.name}: {reason(error)}")
        self.on_loaded()

    async def _attach(self, predictor: Predictor) -> None:
        prompt, model, ids = self.prompt, predictor.model, Ids()
        try:
            if prompt:
                ids = await self.runner.run(lambda _: prompt.context(model.vocabulary), predictor)
        except InputError as error:
            if not self.tree.size:
                raise
            self.notices.append(f"The new prompt is left out: {error}.")
        if self.starting and not self.tree.size:
            check_sampler(self.tree.sampler, model)
        elif not fits(self.tree, model.identity, model.vocabulary):
            self._carry_to(predictor)
        tree, fresh = self.tree, not self.tree.size
        tree.bind(model.identity, model.vocabulary)
        self.runner.predictor, self.prompt, self.starting = predictor, None, False
        self.conform()
        if ids:
            tree.new_prompt(ids)
        if fresh:
            tree.settle()

    def _carry_to(self, predictor: Predictor) -> None:
        """Figures of two models never share a tree: the text goes on in a copy, and the original stays as it was."""
        old, model = self.autosave, predictor.model
        copy = carry(old.tree, model.identity, model.vocabulary)
        self.release()
        kept = old.on_disk and old.name
        short = "server" if model.top_n else Path(model.identity.name).name[:30]
        short = model.identity.precision if old.tree.model.name == model.identity.name else short
        self._adopt(Autosave(self.library, copy, f"{(old.name or name_for(copy))[:30]}-{short}".strip()))
        was = old.tree.model
        self.notices.append(
            f"The text is scored anew by {model.identity.name} {model.identity.precision}."
            + (f" {kept} keeps the figures of {was.name} {was.precision}; changes here go to a copy." if kept else "")
        )
