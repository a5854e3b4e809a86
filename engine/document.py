"""The open tree: kept saved, and kept true to the model that it grows under."""

from collections.abc import Callable
from pathlib import Path

from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.storage.autosave import Autosave, rescue
from tokenwalk.engine.storage.library import Library, name_for
from tokenwalk.engine.tree.transfer import carry, fits
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.load import Choice
from tokenwalk.models.model import Identity, Model
from tokenwalk.models.text.vocabulary import Ids


def new_autosave(library: Library, choice: Choice, sampler: Sampler, name: str | None = None) -> Autosave:
    return Autosave(library, Tree(Identity(choice.name, "", choice.precision), sampler), name)


class Document:
    def __init__(self, autosave: Autosave) -> None:
        self.notices: list[str] = []  # for the user to read
        self.rescued: list[str] = []  # where trees went that could not be saved, to be said again at the end
        self.notify: Callable[[], None] = lambda: None  # may be called from any thread
        self._adopt(autosave)

    @property
    def tree(self) -> Tree:
        return self.autosave.tree

    def open(self, autosave: Autosave) -> None:
        """Go to another tree, unless this one cannot be saved anywhere."""
        try:
            self.release()
        except TokenwalkError:
            autosave.close()
            raise
        self._adopt(autosave)

    def attach(self, model: Model, prompt: Ids = ()) -> None:
        """Let the tree grow under this model, from the prompt if there is one."""
        if not fits(self.tree, model.identity, model.vocabulary):
            self._carry_to(model)
        tree, fresh = self.tree, not self.tree.size
        tree.bind(model.identity, model.vocabulary)
        self.conform(model)
        if prompt:
            tree.new_prompt(prompt)
        if fresh:
            tree.settle()

    def conform(self, model: Model) -> None:
        """Drop the settings that the model cannot use, which a flag, a file or an undo may have brought."""
        tree, size = self.tree, len(model.vocabulary)
        for token in [token for token, _ in tree.sampler.biases if token >= size]:
            tree.sampler = tree.sampler.with_bias(token, 0)
            self.notices.append(f"The logit bias of id {token} is dropped: the ids are 0 to {size - 1}.")
        if not model.can.raw_logits and "repetition-penalty" in tree.sampler.active:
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

    def _carry_to(self, model: Model) -> None:
        """Figures of two models never share a tree: the text goes on in a copy, and the original stays as it was."""
        old, was, now = self.autosave, self.tree.model, model.identity
        copy = carry(old.tree, now, model.vocabulary)
        self.release()
        kept = old.on_disk and old.name
        short = now.precision if was.name == now.name or now.precision == "server" else Path(now.name).name[:30]
        self._adopt(Autosave(old.library, copy, f"{(old.name or name_for(copy))[:30]}-{short}".strip()))
        self.notices.append(
            f"The text is scored anew by {now.name} {now.precision}."
            + (f" {kept} keeps the figures of {was.name} {was.precision}; changes here go to a copy." if kept else "")
        )
