"""A model's int8 copy in the cache. Run as a module, it builds that of the model named, on the cores' idle time."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from tokenwalk.models.files.cache import Entry, Facts
from tokenwalk.models.model import Progress, silent


class Quantised:
    def __init__(self, entry: Entry, export: Facts) -> None:
        self._entry, self._export, self._revision = entry, export, figures_of(export)
        self._ordered = False

    def graph(self) -> Path | None:
        return self._entry.folder / "int8" / "model.onnx" if self._entry.facts("int8", self._revision) else None

    def build(self, progress: Progress) -> None:
        entry, facts = self._entry, {"revision": self._revision}

        def fill(folder: Path) -> Facts:
            from tokenwalk.models.onnx.int8 import quantize

            quantize(entry.folder / "fp32", folder, self._export, f"Quantising {entry.name} to int8", progress)
            return facts

        entry.ensure("int8", facts, fill, progress)

    def build_aside(self) -> None:
        """Try once, in a process that may outlast this one. A thread would hold Python's lock, and so delay keys."""
        if not self._ordered:
            self._ordered = True
            threading.Thread(target=self._await_builder, name="quantiser", daemon=True).start()

    def _await_builder(self) -> None:
        with suppress(OSError):
            subprocess.run(
                [sys.executable, "-P", "-m", __name__, self._entry.name],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,  # out of reach of Ctrl+C. In a new session, Linux would ignore its low priority.
                check=False,
            )


def figures_of(export: Facts) -> str:
    """The revision, marked where an earlier export of it gave other figures, so that no tree mixes the two."""
    edition = export.get("version", 1) + export.get("misread_before", False)
    return str(export["revision"]) if edition == 1 else f"{export['revision']}+{edition}"


def _build(name: str) -> None:
    os.nice(19)
    entry = Entry(name)
    if export := entry.facts("fp32", None):
        Quantised(entry, export).build(silent)


if __name__ == "__main__":
    _build(sys.argv[1])
