"""The file that keeps an unfinished run. It is JSON Lines, and a line is added as each walk ends.

The first line has the run's seed and size. `{"key", "trial"}` gives a trial, with or without walks, and
`{"key", "number", "text", "walk"}` adds a walk to the trial of that key. A last line that a kill cut short is ignored.
"""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from tokenwalk.engine.counting.records import WalkRecord
from tokenwalk.engine.counting.trials import Trial, without_text
from tokenwalk.engine.inputs.files import Piped, Source, Warn, read_text
from tokenwalk.engine.jobs.odds import saved
from tokenwalk.engine.jobs.odds.result import VERSION
from tokenwalk.models.errors import InputError, reason

FORMAT, SUFFIX = "tokenwalk-partial-run", ".partial"
KEPT_RUNS = 10  # unfinished ones in the data folder; the oldest goes when another begins

TrialKey = tuple[str, str | None]  # the variant's label and the case's id


def key_of(trial: Trial) -> TrialKey:
    return trial.label, trial._case.id


class EarlierRun(NamedTuple):
    """A run to go on from, whole or not."""

    seed: int
    n: int
    trials: dict[TrialKey, Trial]
    file: Path | None = None  # its partial file, which can be added to


class _Header(Struct):
    seed: int
    n: int


class _Line(Struct):
    key: TrialKey
    trial: saved.SavedTrial | None = None
    walk: saved.SavedWalk | None = None
    number: int = 0
    text: str = ""


def is_partial(text: str) -> bool:
    return text.startswith(f'{{"format": "{FORMAT}"')


def read_earlier(source: Source, warn: Warn) -> EarlierRun:
    text = read_text(source, warn, None, saved.LARGEST_RUN)
    if not is_partial(text):
        run = saved.parse_run(text, source)
        return EarlierRun(run.seed, run.n, {key_of(trial): trial for each in run.results for trial in each.trials})
    trials, walks = dict[TrialKey, Trial](), dict[TrialKey, dict[int, WalkRecord]]()
    with saved.reading_run(source):
        first, *lines = map(json.loads, text.split("\n")[:-1] or [text])
        saved.check_version(first)
        header = msgspec.convert(first, _Header)
        for line in (msgspec.convert(each, _Line) for each in lines):
            if line.trial:
                trials[line.key] = saved.trial_of(line.trial)
                walks.setdefault(line.key, {}).update(trials[line.key]._walks)
            elif line.walk and line.key in walks:
                walks[line.key][line.number] = line.walk.record(line.text)
            else:
                raise InputError(f"a line for {line.key[1]!r:.40} has no trial before it")
    file = None if isinstance(source, Piped) else Path(source).expanduser()
    trials = {key: replace(trial, _walks=dict(sorted(walks[key].items()))) for key, trial in trials.items()}
    return EarlierRun(header.seed, header.n, trials, file if file and file.is_file() else None)


class PartialFile:
    """It is made when the first walk ends, and only its owner can read it. A fault in writing never ends the run."""

    def __init__(self, path: Path, seed: int, n: int, warn: Warn, earlier: EarlierRun | None = None) -> None:
        self.path, self._warn, self._earlier = path, warn, earlier
        self._header = {"format": FORMAT, "version": VERSION, "seed": seed, "n": n}
        self._described = set(earlier.trials if earlier else ())
        self._descriptor: int | None = None
        self._is_broken = False
        self.has_grown = False
        self.exists = bool(earlier and earlier.file == path)

    def add_walk(self, setup: Trial, number: int, walk: WalkRecord) -> None:
        if key_of(setup) not in self._described:
            self.add_trial(setup)
        self._write([{"key": key_of(setup), "number": number, "text": walk.text, "walk": without_text(walk)}])

    def add_trial(self, trial: Trial) -> None:
        self._described.add(key_of(trial))
        self._write([_trial_line(trial)])

    def _write(self, lines: Iterable[dict[str, Any]]) -> None:
        """Nothing is buffered here, so a line outlasts `kill -9` once this returns."""
        self.has_grown = True
        if self._is_broken:
            return
        try:
            if self._descriptor is None:
                self._open()
            assert self._descriptor is not None
            data = memoryview("".join(json.dumps(line) + "\n" for line in lines).encode())
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            self._is_broken = True
            self._warn(
                f"cannot keep the run in {self.path} as it goes, so an interruption would lose it: {reason(error)}"
            )

    def _open(self) -> None:
        if self.exists:
            self._descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND)
            os.ftruncate(self._descriptor, self.path.read_bytes().rfind(b"\n") + 1)
            return
        if self.path.parent == runs_folder():
            _make_room()
        elif self.path.exists():
            self._set_aside()
        self._descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600)
        self.exists = True
        self._write([self._header, *map(_trial_line, self._earlier.trials.values() if self._earlier else ())])

    def _set_aside(self) -> None:
        """Another run's replies may have been paid for, so they are never written over."""
        import shutil

        _make_room()
        moved = shutil.move(self.path, new_path("moved"))
        self._warn(f"{self.path} held an unfinished run, which --resume can still use. It is now {moved}")

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def delete(self) -> None:
        if self.exists:
            with suppress(OSError):
                self.path.unlink()
            self.exists = False


def _trial_line(trial: Trial) -> dict[str, Any]:
    return {"key": key_of(trial), "trial": trial.to_dict()}


def runs_folder() -> Path:
    from tokenwalk.engine.storage.library import data_folder

    return data_folder() / "runs"


def new_path(name: str) -> Path:
    """A path in the data folder for an unfinished run."""
    return runs_folder() / f"{name}-{time.time_ns():x}{SUFFIX}"


def unfinished_runs(name: str = "*") -> list[Path]:
    """Those in the data folder, newest first."""
    times = {}
    for path in runs_folder().glob(f"{name}-*{SUFFIX}"):
        with suppress(OSError):  # another run has just finished
            times[path] = path.stat().st_mtime_ns
    return sorted(times, key=lambda path: -times[path])


def _make_room() -> None:
    runs_folder().parent.mkdir(0o700, parents=True, exist_ok=True)
    runs_folder().mkdir(0o700, exist_ok=True)
    for path in unfinished_runs()[KEPT_RUNS - 1 :]:
        path.unlink(missing_ok=True)
