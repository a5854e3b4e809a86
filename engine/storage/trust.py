"""A file can name any server, download or folder as its model. None is touched on the word of a file."""

from dataclasses import replace

from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.files.cache import is_cached
from tokenwalk.models.files.source import PINNED, TOY
from tokenwalk.models.load import Choice


def untrusted(tree: Tree) -> list[str]:
    """What loading the tree's model would reach for, and the user has not agreed to."""
    model = tree.model
    names = [] if tree.trusted else [model.name if model.source is None else None, model.tokenizer]
    return [name for name in names if name is not None and not _is_here(name)]


def vouch(tree: Tree, choice: Choice) -> None:
    """Trust the tree's model if it is the one that the user chose."""
    if tree.trusted or choice.source is not None or choice.name != tree.model.name:
        return
    tokenizer = choice.tokenizer or tree.model.tokenizer
    if tokenizer is None or choice.tokenizer or _is_here(tokenizer):
        tree.model, tree.trusted = replace(tree.model, tokenizer=tokenizer), True


def _is_here(name: str) -> bool:
    return name in (*PINNED, TOY) or is_cached(name)
