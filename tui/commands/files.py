"""`-o`: a result as a file, which appears whole and replaces another only when asked to."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from tokenwalk.models.errors import InputError
from tokenwalk.tui.commands.flags import Parser
from tokenwalk.tui.commands.output import report, write_text


def output_flags(parser: Parser, help: str, name: str = "PATH") -> None:
    parser.add_argument("-o", "--output", metavar=name, help=help)
    parser.switch("--force", "replace that file if it exists")


def output_path(options: Namespace) -> Path | None:
    """None for stdout. A file that is in the way is refused before any work."""
    path = None if options.output in (None, "-") else Path(options.output)
    if path and path.is_file() and not options.force:
        raise _exists(path)
    return path


def check_picture(options: Namespace) -> None:
    if options.output == "-" and options.json:
        raise InputError("stdout can take --json or the picture, but not both")
    if (path := output_path(options)) and path.suffix.lower() not in (".svg", ""):
        raise InputError(f"a picture is SVG, so it cannot be written as {path.suffix}; end the name with .svg")


def deliver(options: Namespace, pieces: Iterable[str]) -> None:
    if (path := output_path(options)) is None:
        for piece in pieces:
            write_text(piece)
        return
    from tokenwalk.engine.storage.formats.files import write_file

    try:
        write_file(path, pieces, replace=options.force)
    except FileExistsError:
        raise _exists(path) from None
    report(f"wrote {path}")


def _exists(path: Path) -> InputError:
    return InputError(f"{path} exists; choose another path, or pass --force to replace it")
