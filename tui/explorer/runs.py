"""Saving a run of cases as it goes, beside the trees and as privately."""

import re
import shlex
import threading
import time
from itertools import count
from pathlib import Path

from tokenwalk.engine.jobs.odds.files import as_json
from tokenwalk.engine.jobs.odds.partial import runs_folder
from tokenwalk.engine.jobs.odds.result import Odds
from tokenwalk.engine.storage.document import Document
from tokenwalk.engine.storage.formats.files import write_file
from tokenwalk.models.errors import TokenwalkError, reason

_PAUSE = 2.0  # seconds between two saves of a run that is going on
_SHARE_FOR_SAVING = 0.05  # of the time, at most


class RunFile:
    """The file of one run. A later state replaces an earlier one. Any thread may save."""

    def __init__(self, table: str, document: Document) -> None:
        self.path: Path | None = None  # until something is saved
        self._table, self._document = table, document
        self._latest: Odds | None = None
        self._saved: Odds | None = None
        self._due = time.monotonic() + _PAUSE
        self._lock = threading.Lock()

    def take(self, run: Odds) -> None:
        """Note a later state, and now and then save it in the background."""
        self._latest = run
        if time.monotonic() >= self._due and not self._lock.locked():
            self._due = time.monotonic() + _PAUSE
            threading.Thread(target=self.save, name="run saver", daemon=True).start()

    def save(self) -> None:
        with self._lock:
            run, started = self._latest, time.monotonic()
            if run is None or run is self._saved or not run.results:
                return
            path = self.path or self._new_path()
            try:
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                write_file(path, as_json(run), replace=self.path is not None, private=True)
            except (OSError, TokenwalkError) as error:
                self._document.notices.append(f"The run is not saved: {reason(error)}. It can still be exported.")
                return
            self.path, self._saved = path, run
            self._due = time.monotonic() + max(_PAUSE, (time.monotonic() - started) / _SHARE_FOR_SAVING)
            command = f"tokenwalk explore --cases {shlex.quote(str(path))}"
            self._document.farewells.append(f"The run of {self._table} is saved: {command}")

    def _new_path(self) -> Path:
        stem = re.sub(r"[^\w-]+", "-", Path(self._table).stem)[:40] + time.strftime("-%Y%m%d-%H%M%S")
        paths = (runs_folder() / f"{stem}{f'-{number}' if number > 1 else ''}.json" for number in count(1))
        return next(path for path in paths if not path.exists())
