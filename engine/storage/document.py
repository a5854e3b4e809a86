"""The open tree: kept saved, and kept true to the model that it grows under."""

import shlex
import time
from collections.abc import Callable
from pathlib import Path

from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import usable
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.formats.files import write_file
from tokenwalk.engine.storage.formats.registry import identity_of
from tokenwalk.engine.storage.library import Library, name_for
from tokenwalk.engine.storage.recovery import rescue
from tokenwalk.engine.tree.transfer import carry, fits
from tokenwalk.engine.tree.tree import Tree, usual_keep
from tokenwalk.models.errors import TokenwalkError, reason
from tokenwalk.models.files.source import is_gguf
from tokenwalk.models.load import Choice, template_caveat
from tokenwalk.models.model import Backend


def new_autosave(library: Library, choice: Choice, sampler: Sampler, name: str | None = None) -> Autosave:
    return Autosave(library, Tree(identity_of(choice), sampler), name)


class Document:
    def __init__(self, autosave: Autosave) -> None:
        self.notices: list[str] = []  # for the user to read
        self.rescued: list[str] = []  # where trees went that could not be saved, to be said again at the end
        self.farewells: list[str] = []  # what to print when the app ends, such as the way back to a run
        self.notify: Callable[[], None] = lambda: None  # may be called from any thread
        self._secured: int | None = None  # how many of the autosave's handovers are saved or rescued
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

    def fits(self, model: Backend) -> bool:
        return fits(self.tree, model.identity, model.vocabulary)

    def attach(self, model: Backend, copy: Tree | None = None) -> None:
        """Let the tree grow under this model. `copy` is the tree carried to it, if the caller has that ready."""
        if carried := not self.fits(model):
            self._carry_to(model, copy or carry(self.tree, model.identity, model.vocabulary))
        self.tree.bind(model.identity, model.vocabulary)
        if self.tree.keep > model.context // 4 and (carried or self.tree.keep >= model.context):
            self._shorten_opening(model)
        if caveat := template_caveat(Choice.of(model.identity, None)):
            self.notices.append(caveat)
        if model.vocabulary.caveat:
            self.notices.append(model.vocabulary.caveat)
        self.conform(model)

    def conform(self, model: Backend) -> None:
        """Drop the settings that the model cannot use, which a flag, a file or an undo may have brought."""
        self.tree.sampler, notices = usable(self.tree.sampler, model)
        self.notices += notices

    def secure(self) -> None:
        """Save what has been handed over, or else export the tree; raise if neither works. Any thread may call it."""
        autosave, handovers = self.autosave, self.autosave.handovers
        if handovers == self._secured:
            return
        autosave.write()
        if autosave.fault and self.tree.edited:
            if (path := rescue(autosave.library, self.tree, autosave.name or name_for(self.tree))) is None:
                raise TokenwalkError(f"This tree could not be saved anywhere: {autosave.fault}")
            self.rescued.append(
                f"The tree could not be saved. To get it back: tokenwalk import {shlex.quote(str(path))}"
            )
            self.notices.append(self.rescued[-1])
        self._secured = handovers

    def rescue_text(self, text: str) -> None:
        """Write a text that never reached the tree to a file of its own, beside the folder of trees."""
        folder = self.autosave.library.folder.parent
        path = folder / f"unfinished-{time.strftime('%Y%m%d-%H%M%S')}.txt"
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            write_file(path, text, private=True)
            self.rescued.append(f"The text that you were typing is in {path}")
        except (OSError, TokenwalkError) as error:
            self.rescued.append(f"The text that you were typing could not be saved: {reason(error)}")

    def release(self) -> None:
        """Secure the tree and let go of it. If it cannot be secured, it stays open."""
        for _ in range(2):  # the first try may find that the file has vanished
            self.autosave.sync(at_once=True)
            self.secure()
        self.autosave.close(flush=False)

    def _shorten_opening(self, model: Backend) -> None:
        """The kept opening was chosen for a model with another context."""
        tree = self.tree
        tree.keep_opening(usual_keep(tree.keep, model.context), model.context)
        edited = tree.edited and self.autosave.on_disk
        tree.settle()  # or an undo would bring back a mark that the model may have no room for
        tree.edited = edited
        self.notices.append(f"Only the first {tree.keep:,} tokens now stay in the context, a quarter of this model's.")

    def _adopt(self, autosave: Autosave) -> None:
        self.autosave = autosave
        self._secured = None
        autosave.notify = lambda: self.notify()
        if autosave.in_use:
            self.notices.append(f"{autosave.in_use} is open in another tokenwalk, so changes here go to a copy.")
        if missing := ", ".join(autosave.tree.sampler.missing):
            self.notices.append(f"No installed stage has the setting {missing:.200}. It is kept, and does nothing.")

    def _carry_to(self, model: Backend, copy: Tree) -> None:
        """Figures of two models never share a tree: the text goes on in a copy, and the original stays as it was."""
        old, was, now = self.autosave, self.tree.model, model.identity
        self.release()
        kept = old.on_disk and old.name
        by_precision = was.name == now.name or now.precision == "server" or is_gguf(now.name)
        short = now.precision if by_precision else Path(now.name).name[:30]
        changed = (was.name, was.precision) == (now.name, now.precision) and was.revision and is_gguf(now.name)
        self._adopt(Autosave(old.library, copy, f"{(old.name or name_for(copy))[:30]}-{short}".strip()))
        self.notices.append(
            ("The model's file has changed. " if changed else "")
            + f"The text is scored anew by {now.name} {now.precision}."
            + (f" {kept} keeps the figures of {was.name} {was.precision}; changes here go to a copy." if kept else "")
        )
