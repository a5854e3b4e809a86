"""The open document and its model, which loads in the background."""

import asyncio
import gc
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar, cast

from tokenwalk.engine.cases.case import Case, SettingSource
from tokenwalk.engine.cases.defaults import with_default_sampler
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import check_sampler
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.document import Document
from tokenwalk.engine.storage.records import uncollected
from tokenwalk.engine.storage.trust import untrusted
from tokenwalk.engine.text import turns
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.transfer import carry
from tokenwalk.engine.tree.tree import Tree, usual_keep
from tokenwalk.models.errors import InputError, TokenwalkError, reason
from tokenwalk.models.load import Choice
from tokenwalk.models.model import Identity, ProgressCallback, Stop
from tokenwalk.models.recording import RECORDED
from tokenwalk.models.servers.api import Api
from tokenwalk.models.text.vocabulary import Ids, Vocabulary
from tokenwalk.tui.explorer.runner import Runner

OPENING = Prompt(Vocabulary.example)  # stands for the model's own example
_SLICE = 5_000  # tokens that enter the tree between two frames
_MANY = 100_000  # new objects, which the collector would stop the screen to look at
T = TypeVar("T")


class Session:
    def __init__(
        self, autosave: Autosave, choice: Choice, prompt: Prompt | None, runner: Runner, default: Choice | None = None
    ) -> None:
        self.document = Document(autosave)
        self.library, self.choice, self.runner = autosave.library, choice, runner
        self.prompt = prompt  # waiting for a vocabulary
        self.keep: int | None = None  # the opening that the command line says to keep, until the model is attached
        self.sources: Mapping[str, SettingSource] = {}  # the sampler's settings that the command line gave
        self.failure: TokenwalkError | None = None  # why there is no model
        self.starting = True  # until a model is attached or another tree opened: all is as the command line gave it
        self.notify: Callable[[], None] = lambda: None  # may be called from any thread
        self.on_loaded: Callable[[], None] = lambda: None
        self.untrusted = untrusted(self.tree) if choice.name == self.tree.model.name else []  # awaiting the user's yes
        self._usual = default or Choice(threads=choice.threads)
        self._early = None if self.untrusted else runner.start_loading(choice)
        self._loading: asyncio.Task[None] | None = None
        runner.keep = lambda: self.tree.keep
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

    @property
    def usual(self) -> Choice:
        """The model for a new tree: this one's, unless it is a recording or has not been agreed to."""
        return self._usual if self.untrusted or self.tree.model.precision == RECORDED else self.choice

    def agree(self) -> None:
        self.tree.trusted, self.untrusted = True, []
        self.load()

    def load(self) -> None:
        """Load the chosen model in the background. The tree can be read meanwhile."""
        if self._loading:
            self._loading.cancel()
        self.runner.loaded = self.failure = None
        if self.untrusted:
            self.failure = TokenwalkError(
                f"Only an imported file names {' and '.join(self.untrusted)}, so it is not used until you agree. "
                "The tree can be read and exported; trying again asks."
            )
            return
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
        predictor, copy = await self.runner.finish(*self.runner.start_loading(choice)), None
        if not self.document.fits(model := predictor.model):  # no key changes the tree meanwhile, unlike in `load`
            copy = await self.on_disk(lambda _: carry(self.tree, model.identity, model.vocabulary))
        await self._attach(predictor, copy)
        self.choice, self.failure, self.untrusted = choice, None, []

    async def open(self, autosave: Autosave, prompt: Prompt | None = None) -> None:
        """Go to another tree, and to its own model if that is another."""
        try:
            await self._secure()
        except BaseException:
            autosave.close(flush=False)
            raise
        self._usual = self.usual
        self.document.open(autosave)
        self.prompt, self.starting, self.untrusted = prompt, False, []
        wanted, predictor = autosave.tree.model, self.predictor
        # An `Api` has the ids of one tree, so another tree gets a new one.
        if predictor and _serves(predictor.model.identity, wanted) and not predictor.model.can.whole_replies:
            await self._attach(predictor)
        else:
            if not (predictor and _serves(predictor.model.identity, wanted)):  # or a named server would lose its key
                self.choice = Choice.of(wanted, self.choice.threads) if self.tree.size else self._usual
            self.untrusted = untrusted(self.tree)
            self.load()

    async def on_disk(self, job: Callable[[ProgressCallback], T]) -> T:
        """Run a job that waits for a disk, or goes through a whole tree, while the screen goes on."""
        stop = Stop()

        def report(what: str, done: int, total: int, *, once: bool = False) -> None:
            stop.check()
            self._report(what, done, total)

        with uncollected():
            try:
                return await asyncio.to_thread(job, report)
            finally:
                stop.set()
                self.runner.progress = None
                if gc.get_count()[0] > _MANY:
                    gc.freeze()

    async def extend(self, node: Node, ids: Ids, origin: str) -> Node:
        """`Tree.extend` for a text of any length: the screen goes on between slices."""
        tree = self.tree
        try:
            for start in range(0, len(ids), _SLICE):
                if start:
                    self.autosave.sync()
                    gc.freeze()
                    self._report("Adding tokens", start, len(ids))
                    await asyncio.sleep(0.001)
                node = tree.extend(node, ids[start : start + _SLICE], origin)
        finally:
            self.runner.progress = None
        return node

    async def new_prompt(self, ids: Ids) -> None:
        tree = self.tree
        tree.begin("new prompt")
        with self.keeping_the_prompt():
            tree.end_prompt(await self.extend(tree.root, ids, "prompt"))

    async def start_over(self, ids: Ids) -> None:
        """Make this prompt all that the tree holds, in place of an example that the user never changed."""
        tree = self.tree
        with self.keeping_the_prompt():
            for head in tree.root.children[:]:
                tree.prune(head)
            await self.new_prompt(ids)
        tree.purge()
        tree.edited = True

    @contextmanager
    def keeping_the_prompt(self) -> Iterator[None]:
        """Around a change of the prompt: the kept opening follows it, unless the user or any figure relies on it."""
        tree, context = self.tree, self.predictor.model.context if self.predictor else 0
        usual = 0 < tree.keep == usual_keep(tree.line.tip.prompt_length, context)
        follows = usual and not tree.is_longer_than(context)
        yield
        if follows:
            tree.keep_opening(usual_keep(tree.line.tip.prompt_length, context), context)

    def check(self, sampler: Sampler) -> None:
        if self.predictor:
            check_sampler(sampler, self.predictor.model)

    def conform(self) -> None:
        if self.predictor:
            self.document.conform(self.predictor.model)

    def _report(self, what: str, done: int, total: int) -> None:
        progress = (what, 100 * done // total, 100, False) if total else (what, 0, 0, False)
        if progress != self.runner.progress:
            self.runner.progress = progress
            self.notify()

    async def _secure(self) -> None:
        """Do on another thread the writing that leaving this tree takes."""
        for _ in range(2):  # as `Document.release` does
            while not self.autosave.sync():
                await asyncio.sleep(0.001)
            await self.on_disk(lambda _: self.document.secure())

    async def _finish_loading(self, future: Future[Predictor], stop: Stop) -> None:
        try:
            await self._attach(await self.runner.finish(future, stop))
        except TokenwalkError as error:
            self.failure = error
        except Exception as error:
            self.failure = TokenwalkError(f"cannot load {self.choice.name}: {reason(error)}")
        self.on_loaded()

    async def _attach(self, predictor: Predictor, copy: Tree | None = None) -> None:
        prompt, model, ids = self.prompt, predictor.model, Ids()
        prompt = Prompt(model.vocabulary.example) if prompt is OPENING else prompt
        if model.can.whole_replies:
            cast(Api, model).has_tree = True
        await self.runner.run(lambda _: turns.learn(model.vocabulary), predictor)
        try:
            if prompt:
                ids = await self.runner.run(lambda _: prompt.context(model.vocabulary), predictor)
        except InputError as error:
            if not self.tree.size:
                raise
            self.notices.append(f"The new prompt is left out: {error}.")
        if self.starting and not self.tree.size:
            check_sampler(self.tree.sampler, model)
        if not self.document.fits(model):
            await self._secure()
        self.document.attach(model, copy)
        fresh = not self.tree.size
        if fresh and prompt and self.starting:
            case = Case(prompt, self.tree.sampler, sources=self.sources)
            self.tree.set(self.tree, "sampler", with_default_sampler(case, model, self.notices.append).sampler)
        if ids:
            await self.new_prompt(ids)
        if self.keep is not None and self.starting:
            predictor.keeping(self.keep)  # refuses one that is too long
            self.tree.keep_opening(self.keep, model.context)
        elif fresh:
            self.tree.keep_opening(usual_keep(len(ids), model.context), model.context)
        if fresh:
            self.tree.settle()
        self.runner.loaded, self.prompt, self.starting = predictor, None, False


def _serves(loaded: Identity, wanted: Identity) -> bool:
    same = (loaded.name, loaded.precision, loaded.source) == (wanted.name, wanted.precision, wanted.source)
    return same and wanted.served in (None, loaded.served)
