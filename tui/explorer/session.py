"""The open document and its model, which loads in the background."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future

from tokenwalk.engine.document import Document
from tokenwalk.engine.predictor import Predictor
from tokenwalk.engine.prompt import Prompt
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import check_sampler, check_usable
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, TokenwalkError, reason
from tokenwalk.models.load import Choice
from tokenwalk.models.model import Stop
from tokenwalk.models.text.vocabulary import Ids
from tokenwalk.tui.explorer.runner import Runner

OPENING = Prompt("Once upon a")


class Session:
    def __init__(self, autosave: Autosave, choice: Choice, prompt: Prompt | None, runner: Runner) -> None:
        self.document = Document(autosave)
        self.library, self.choice, self.runner = autosave.library, choice, runner
        self.prompt = prompt  # waiting for a vocabulary
        self.failure: TokenwalkError | None = None  # why there is no model
        self.starting = True  # until a model is attached or another tree opened: all is as the command line gave it
        self.notify: Callable[[], None] = lambda: None  # may be called from any thread
        self.on_loaded: Callable[[], None] = lambda: None
        self._early: tuple[Future[Predictor], Stop] | None = runner.start_loading(choice)
        self._loading: asyncio.Task[None] | None = None
        runner.notify = self.document.notify = lambda: self.notify()

    @property
    def autosave(self) -> Autosave:
        return self.document.autosave

    @property
    def notices(self) -> list[str]:
        return self.document.notices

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
        self.document.open(autosave)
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
            check_usable(sampler, self.predictor.model.can.raw_logits)

    def conform(self) -> None:
        if self.predictor:
            self.document.conform(self.predictor.model)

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
        self.document.attach(model, ids)
        self.runner.predictor, self.prompt, self.starting = predictor, None, False
