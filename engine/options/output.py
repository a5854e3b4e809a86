"""`output`: a result as a file, which appears whole and replaces another only when asked to."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenwalk.engine.results.report import Aside, Output, Raw
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, R, json_line
from tokenwalk.engine.runner.keywords import Options, option
from tokenwalk.models.errors import InputError, Option

Destination = str | os.PathLike[str]


def output_option(help: str, placeholder: str = "PATH", default: Any = None) -> Any:
    return option(default, help, placeholder=placeholder, kind="other")


@dataclass(frozen=True, kw_only=True)
class ForceOption(Options):
    force: bool = option(False, "replace that file if it exists")

    def free_path(self, output: Destination | None) -> Path | None:
        """The path to write, or None for stdout. What is in the way is refused before any work."""
        path = None if output is None or output == "-" else Path(output)
        if path and path.is_file() and not self.force:
            raise _exists(path)
        if path and not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        return path

    def write(self, path: Path, pieces: Iterable[str]) -> None:
        from tokenwalk.engine.storage.formats.files import write_file

        try:
            write_file(path, pieces, replace=self.force)
        except FileExistsError:
            raise _exists(path) from None


def _exists(path: Path) -> InputError:
    return InputError(f"{path} exists; choose another path, or pass ", Option("force"), " to replace it")


@dataclass(frozen=True, kw_only=True)
class PictureJob(Job[R], ForceOption):
    """A job whose result has `to_svg`. Its command writes the picture in place of the table."""

    output: Destination | None = output_option("draw the result as a picture", "FILE.svg")

    def finish(self, handle: Handle) -> R:
        if (path := self.free_path(self.output)) and path.suffix.lower() not in (".svg", ""):
            raise InputError(f"a picture is SVG, so it cannot be written as {path.suffix}; end the name with .svg")
        result = super().finish(handle)
        if path:
            self.write(path, [result.to_svg()])
        return result

    def printed(self, handle: Handle, *, as_json: bool) -> Output:
        if self.output is None:
            yield from super().printed(handle, as_json=as_json)
            return
        if self.output == "-" and as_json:
            raise InputError("stdout can take --json or the picture, but not both")
        result = self.finish(handle)
        yield Raw(result.to_svg()) if self.output == "-" else Aside(f"wrote {self.output}")
        if as_json:
            yield json_line(result.to_dict())
