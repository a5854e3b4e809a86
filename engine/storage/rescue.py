"""The last resort for a tree that its library cannot take."""

import tempfile
from pathlib import Path

from tokenwalk.engine.storage.formats import native
from tokenwalk.engine.tree.tree import Tree


def rescue(tree: Tree) -> Path | None:
    """Export it to the first that takes it of the home folder, the current one and the temporary one."""
    text = native.write(tree)
    for folder in (Path.home, Path.cwd, tempfile.gettempdir):
        path = None
        try:
            with tempfile.NamedTemporaryFile(
                "w", suffix=".json", prefix="tokenwalk-", dir=folder(), delete=False
            ) as file:
                path = Path(file.name)
                file.write(text)
        except OSError:
            if path:
                path.unlink()
        else:
            return path
    return None
