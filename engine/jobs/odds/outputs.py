"""The paths that `-o` names. They are tried before the work, and afterwards whatever can be written is."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from tokenwalk.engine.jobs.odds.files import FORMATS, REPORTS, Breakdown
from tokenwalk.engine.jobs.odds.result import Odds
from tokenwalk.engine.options.output import Destination, ForceOption
from tokenwalk.models.errors import InputError, Option, TokenwalkError


class Outputs:
    def __init__(
        self,
        names: Sequence[Destination],
        options: ForceOption,
        baseline: object,
        resumed: object,
        inputs: Iterable[object],
    ) -> None:
        for name in names:
            if Path(name).suffix.lower() not in FORMATS:
                raise InputError(Option("output"), f" must end with one of {', '.join(FORMATS)}, unlike {name}")
        self._options, self._baseline, self._resumed = options, baseline, resumed
        self._paths = list(dict.fromkeys(path for name in names if (path := self._writer(name).free_path(name))))
        for source in inputs:
            if path := next((path for path in self._paths if _is_same_file(path, source)), None):
                raise InputError(f"{path} is what the run reads, so it cannot be written too")
        self.json = next((path for path in self._paths if path.suffix.lower() == ".json"), None)
        self.written: list[Path] = []
        self.spared: Path | None = None  # the baseline, which a run that does not pass must not replace
        self.faults: list[TokenwalkError] = []

    def _writer(self, path: Destination, *, holds_all: bool = True) -> ForceOption:
        """A run may take the place of the one that it resumes, as long as it `holds_all` of that one's walks."""
        return ForceOption(force=True) if holds_all and _is_same_file(Path(path), self._resumed) else self._options

    def write(self, run: Odds, breakdown: Breakdown | None = None, *, holds_all: bool = True) -> None:
        for path in self._paths:
            ending = path.suffix.lower()
            if run.status and _is_same_file(path, self._baseline):
                self.spared = path
            elif breakdown is None or ending in REPORTS:
                try:
                    self._writer(path, holds_all=holds_all).write(path, FORMATS[ending](run, breakdown))
                    self.written.append(path)
                except TokenwalkError as error:
                    self.faults.append(error)


def _is_same_file(path: Path, source: object) -> bool:
    with suppress(OSError, ValueError):
        return isinstance(source, str | os.PathLike) and path.samefile(Path(source).expanduser())
    return False
