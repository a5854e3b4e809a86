"""Exporting and importing: which format, and files that are never half written or silently replaced."""

import errno
import io
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tokenwalk.engine.analysis.scoring import Score
from tokenwalk.engine.sampling.sampler import Sampler, random_seed
from tokenwalk.engine.storage.formats import loom, native, page
from tokenwalk.engine.text.files import MB, Warn, decode, read_file
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.model import Identity
from tokenwalk.models.text.vocabulary import Vocabulary

SUFFIXES = {"json": ".json", "loom": ".loom.json", "text": ".txt", "html": ".html"}
LARGEST_IMPORT = 100 * MB
MOST_NODES = 1_000_000
_BAD_PATH = (errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)


def branch_text(tree: Tree) -> str:
    """The prompt and the current branch to its tip, without an end-of-text token at either end."""
    nodes = tree.line.nodes
    kept = (node for node in nodes if node.token not in tree.ends or 1 < node.depth < len(nodes))
    return tree.spell(kept).decode(errors="replace")


def format_of(path: str) -> str:
    """The format that a file's ending suggests."""
    return next((name for name, suffix in reversed(SUFFIXES.items()) if path.lower().endswith(suffix)), "json")


def render(tree: Tree, name: str, format: str, scores: Sequence[Score] | None = None) -> str:
    if format == "html":
        return page.write(tree, name, scores)
    if format == "text":
        return branch_text(tree) + "\n"  # reading a file drops one line end, so this one reads back as it was
    return (loom if format == "loom" else native).write(tree)  # type: ignore[no-any-return]


def write_file(path: Path, text: str, *, replace: bool = False) -> None:
    """Raises `FileExistsError` unless `replace` is set."""
    draft = None
    try:
        if path.exists() and not path.is_file():  # a device or a pipe, which cannot be replaced
            path.write_bytes(text.encode())
            return
        if os.path.lexists(path) and not replace:
            raise FileExistsError(path)
        target = Path(os.path.realpath(path))
        with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".tokenwalk-", delete=False) as file:
            draft = Path(file.name)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        target.touch(exist_ok=replace)  # claims the name, and tells which permissions a file gets here
        draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except FileExistsError:
        raise
    except (OSError, ValueError) as error:
        bad_path = not isinstance(error, OSError) or error.errno in _BAD_PATH
        kind = InputError if bad_path else TokenwalkError
        raise kind(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None
    finally:
        if draft:
            draft.unlink(missing_ok=True)


def import_tree(
    path: Path, model: str, vocabulary: Callable[[], Vocabulary], warn: Warn, precision: str = "fp32"
) -> Tree:
    """A tree from our JSON or Loom's. Only Loom's, which holds text, needs the model's vocabulary."""
    text = decode(read_file(path, LARGEST_IMPORT), str(path), warn)
    try:
        document = _parse(text)
        if isinstance(document, dict) and document.get("format") == native.FORMAT:
            tree = native.read(document, MOST_NODES)
        else:
            nodes = loom.nodes_of(document, MOST_NODES)
            tree = Tree(Identity(model, "", precision), Sampler(seed=random_seed()))
            tree.bind(tree.model, vocabulary())
            loom.grow(tree, nodes, MOST_NODES)
        if not tree.size:
            raise InputError("it holds no text")
    except InputError as error:
        raise InputError(f"cannot import {path}: {error}") from None
    except RecursionError:  # from showing a deeply nested value in a message
        raise InputError(f"cannot import {path}: a value is nested where none should be") from None
    return tree


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"it is not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except ValueError as error:
        raise InputError(f"it is not usable JSON: {error}") from None
    except RecursionError:
        return _parse_deep(text)


def _parse_deep(text: str) -> Any:
    """The standard parser recurses, and a Loom tree nests two levels for each node."""
    import ijson

    builder, depth = ijson.ObjectBuilder(), 0
    try:
        for event, value in ijson.basic_parse(io.BytesIO(text.encode()), use_float=True):
            builder.event(event, value)
            depth += event.startswith("start_") - event.startswith("end_")
    except (ijson.JSONError, UnicodeError) as error:
        raise InputError(f"it is not JSON: {' '.join(str(error).split()):.160}, {depth:,} levels deep") from None
    return builder.value
