"""`output`: a result as a file, which appears whole and replaces another only when asked to."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenwalk.engine.results.report import Aside, Output, Raw
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, R, json_line
from tokenwalk.engine.runner.keywords import Options, option
from tokenwalk.models.errors import InputError, Option, TokenwalkError

Destination = str | os.PathLike[str]


def output_option(help: str, placeholder: str = "PATH", default: Any = None) -> Any:
    return option(default, help, placeholder=placeholder, kind="other")


@dataclass(frozen=True, kw_only=True)
class ForceOption(Options):
    force: bool = option(False, "replace that file if it exists")

    def free_path(self, output: Destination | None) -> Path | None:
        """The path to write, or None for stdout. What is in the way is refused before any work."""
        path = None if output is None or output == "-" else Path(output)
        if path is None:
            return None
        if os.path.isfile(path) and not self.force:
            raise _exists(path)
        if os.path.isdir(path):
            raise InputError(f"cannot write {path}: it is a folder")
        if not os.path.isdir(path.parent):
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        if os.path.isfile(path) or not os.path.exists(path):  # a device or a pipe needs no room in its folder
            _try_writing(path)
        return path

    def write(self, path: Path, pieces: Iterable[str]) -> None:
        from tokenwalk.engine.storage.formats.files import write_file

        try:
            write_file(path, pieces, replace=self.force)
        except FileExistsError:
            raise _exists(path) from None


def _try_writing(path: Path) -> None:
    """Refuse a name that is too long, a folder that is read-only, and a disk that is full."""
    import tempfile

    try:
        with suppress(FileNotFoundError):
            path.stat()
        with tempfile.TemporaryFile(buffering=0, dir=Path(os.path.realpath(path)).parent) as trial:
            trial.write(b"\n")
    except (OSError, ValueError) as error:
        kind = TokenwalkError if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) else InputError
        raise kind(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None


def _exists(path: Path) -> InputError:
    return InputError(f"{path} exists; choose another path, or pass ", Option("force"), " to replace it")


@dataclass(frozen=True, kw_only=True)
class PictureJob(Job[R], ForceOption):
    """A job whose result has `to_svg`. Its command writes the picture in place of the table."""

    output: Destination | None = output_option("draw the result as a picture", "FILE.svg")

    def _picture_path(self) -> Path | None:
        if (path := self.free_path(self.output)) and path.suffix.lower() not in (".svg", ""):
            raise InputError(f"a picture is SVG, so it cannot be written as {path.suffix}; end the name with .svg")
        return path

    def finish(self, handle: Handle) -> R:
        path, result = self._picture_path(), super().finish(handle)
        if path:
            self.write(path, [result.to_svg()])
        return result

    def printed(self, handle: Handle, *, as_json: bool) -> Output:
        if self.output is None:
            yield from super().printed(handle, as_json=as_json)
            return
        if self.output == "-" and as_json:
            raise InputError("stdout can take --json or the picture, but not both")
        path = self._picture_path()
        result = yield from self.finish_or_print(self.run(handle), handle, as_json=as_json)
        if path:
            self.write(path, [result.to_svg()])
        yield Raw(result.to_svg()) if self.output == "-" else Aside(f"wrote {self.output}")
        if as_json:
            yield json_line(result.to_dict())
