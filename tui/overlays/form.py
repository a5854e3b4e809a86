"""A form for any job: one field for each option that has a label."""

from typing import Any, NamedTuple

from tokenwalk.engine.limits import Range
from tokenwalk.engine.options.checks import CheckOptions
from tokenwalk.engine.runner.job import Job
from tokenwalk.engine.runner.keywords import one_line
from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.checks import CHECK_HELP
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.overlays.field import Field
from tokenwalk.tui.terminal.rows import Row, width_of

_LABEL = 9  # cells
_PLACES = {"n": -3, "max_tokens": -2, "stop": -1, "vary": 1}  # others come between, in their job's order


class _Setting(NamedTuple):
    label: str
    help: str
    allowed: Range | tuple[str, ...] | None = None


class Form:
    """The field "check" stands for all of a job's checks, which the tree keeps."""

    def __init__(self, job: type[Job[Any]]) -> None:
        self.job, self._flags = job, {name: flag for name, flag in job.flags().items() if flag.label}
        settings = {name: _Setting(flag.label, flag.help, flag.allowed) for name, flag in self._flags.items()}
        if issubclass(job, CheckOptions):
            settings["check"] = _Setting("check", CHECK_HELP)
        self._settings = dict(sorted(settings.items(), key=lambda item: _PLACES.get(item[0], 0)))
        self.names = list(self._settings)
        self._fields = {name: Field() for name in self.names}
        for name, flag in self._flags.items():
            self.put(name, flag.default)

    def text(self, name: str) -> str:
        return self._fields[name].text

    def put(self, name: str, value: object) -> None:
        """Show a value in its field, if the form has that."""
        text = one_line(value) if isinstance(value, tuple) else "" if value is None else str(value)
        if name in self._fields:
            self._fields[name] = Field(text)

    def enter(self, name: str) -> None:
        """The highlight has come to this field. A digit now replaces its number."""
        self._fields[name] = Field(self.text(name), selected=isinstance(self._settings[name].allowed, Range))

    def takes_text(self, name: str) -> bool:
        return self._settings[name].allowed is None

    def edit(self, name: str, key: Key) -> bool:
        """Apply a key to the field. False if it has no meaning there."""
        allowed = self._settings[name].allowed
        if isinstance(allowed, tuple) and key.name in ("left", "right", "space"):
            self.put(name, allowed[(allowed.index(self.text(name)) + (-1 if key.name == "left" else 1)) % len(allowed)])
            return True
        is_digit = key.name.isdigit() or key.name in ("backspace", "ctrl+u")
        return (allowed is None or (isinstance(allowed, Range) and is_digit)) and self._fields[name].edit(key)

    def paste(self, name: str, text: str) -> None:
        if not isinstance(self._settings[name].allowed, tuple):
            self._fields[name].insert(text)

    def keywords(self) -> dict[str, Any]:
        """The job's keywords. An empty field leaves its option at the default."""
        typed = {name: (flag, text) for name, flag in self._flags.items() if (text := self.text(name))}
        try:
            return {
                name: flag.split(text) if flag.repeats else flag.parse(text, flag.label)
                for name, (flag, text) in typed.items()
            }
        except InputError as error:
            raise InputError(f"{error}.") from None

    def rows(self, chosen: str | None, width: int) -> list[Row]:
        rows = []
        for name, (label, help, _) in self._settings.items():
            value = self._fields[name].line(width - _LABEL - 3) if name == chosen else [(self.text(name) + " ", "")]
            gap = " " * max(7 - width_of(value), 1)
            rows.append(
                [("> " if name == chosen else "  ", ""), (label.ljust(_LABEL), "faint"), *value, (gap + help, "faint")]
            )
        return rows
