"""Every file format of a tree. A new format is a module of this package and an entry in `FORMATS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tokenwalk.engine.inference.scoring import Score
from tokenwalk.engine.inputs.files import MB, Warn
from tokenwalk.engine.pictures.walk import walk_picture
from tokenwalk.engine.sampling.sampler import Sampler, random_seed
from tokenwalk.engine.storage.formats import loom, native, nested, page, plain
from tokenwalk.engine.storage.trust import vouch
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.load import Choice
from tokenwalk.models.model import Identity, ProgressCallback
from tokenwalk.models.text.vocabulary import Vocabulary

LARGEST_IMPORT, LARGEST_OWN = 100 * MB, 2_000 * MB  # ours has a line for each token


@dataclass(frozen=True)
class ExportOptions:
    """What a format may need to write a tree."""

    name: str
    scores: Sequence[Score] | None  # of the current branch's tokens
    pictures: Sequence[str | None]  # of the scenes
    progress: ProgressCallback


@dataclass(frozen=True)
class ImportOptions:
    """What a format may need to read a tree."""

    choice: Choice
    vocabulary: Callable[[], Vocabulary]
    warn: Warn
    progress: ProgressCallback
    prompt: str | None
    request: str | None


@dataclass(frozen=True, kw_only=True)
class Format:
    about: str
    suffixes: tuple[str, ...] = ()  # an export gets the first
    write: Callable[[Tree, ExportOptions], str] | None = None
    read: Callable[[str, ImportOptions], Tree | None] | None = None  # returns None for a text in another format
    caveats: Callable[[Tree], list[str]] = lambda _: []  # what an export loses
    largest: int = LARGEST_IMPORT  # bytes that can be imported
    uses_model: bool = False  # whether `write` takes scores and pictures
    takes_prompt: bool = False  # whether `read` takes a prompt or a request


def identity_of(choice: Choice) -> Identity:
    """What a tree knows of a model that has not been loaded yet."""
    return Identity(choice.name, "", choice.precision, choice.served, choice.tokenizer, choice.source)


def _read_native(text: str, given: ImportOptions) -> Tree | None:
    if not native.MARK.search(text):
        return None
    tree = native.read(text, given.progress)
    vouch(tree, given.choice)
    return tree


def _read_response(text: str, given: ImportOptions) -> Tree | None:
    from tokenwalk.engine.storage.formats import responses  # slow to import, and most runs read no response

    nested.check_containers(text)
    return responses.read(text, given.warn, prompt=given.prompt, request=given.request)


def _read_loom(text: str, given: ImportOptions) -> Tree:
    nested.check_containers(text)
    entries = loom.read(nested.parse(text), given.warn)
    tree = Tree(identity_of(given.choice), Sampler(seed=random_seed()))
    tree.bind(tree.model, given.vocabulary())
    loom.grow(tree, entries, given.progress)
    return tree


# An import tries the readers in this order. Loom's JSON has no mark of its own, so its reader is the last.
FORMATS = {
    "json": Format(
        about="everything, for `tokenwalk import`",
        suffixes=(".json",),
        write=lambda tree, given: native.write(tree, given.progress),
        read=_read_native,
        largest=LARGEST_OWN,
    ),
    "response": Format(about="an API's recorded response", read=_read_response, takes_prompt=True),
    "loom": Format(
        about="every branch's text, with the bookmarks, for Loom",
        suffixes=(".loom.json",),
        write=lambda tree, _: loom.write(tree),
        read=_read_loom,
        caveats=loom.caveats,
    ),
    "text": Format(
        about="the prompt and the current branch", suffixes=(".txt",), write=lambda tree, _: plain.write(tree)
    ),
    "html": Format(
        about="a handout: each scene with its picture, the text, every branch",
        suffixes=(".html", ".htm"),
        write=lambda tree, given: page.write(tree, given.name, given.scores, given.pictures),
        uses_model=True,
    ),
    "svg": Format(
        about="a picture of the walk through the tree", suffixes=(".svg",), write=lambda tree, _: walk_picture(tree)
    ),
}
