"""The two trees of scenes that `tokenwalk learn` opens. scripts/lessons.py writes them."""

from importlib.resources import files

from tokenwalk.engine.storage.formats import native
from tokenwalk.engine.tree.tree import Tree

LESSONS = ("toy", "gpt2")


def lesson(name: str) -> Tree:
    """A fresh copy."""
    return native.read(files(__package__).joinpath(f"{name}.json").read_text("utf-8"))
