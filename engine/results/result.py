"""What all results share. A result's fields are its command's JSON."""

import math
from collections.abc import Iterator
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any

from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.results.report import Section
from tokenwalk.engine.text.tokens import token_text
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from tokenwalk.engine.results.branches import Branches
    from tokenwalk.engine.tree.planting import Branch


def unlisted(default: Any = MISSING) -> Any:
    """A field that is not in the JSON."""
    return field(default=default, repr=False, compare=False, metadata={"unlisted": True})


def _listed(record: Any) -> list[tuple[str, Any]]:
    """The names in the record's JSON, with their defaults. A class lists as `derived` the properties that are."""
    own = [(each.name, each.default) for each in fields(record) if not each.metadata]
    return own + [(name, None) for name in getattr(record, "derived", ())]


def as_json(value: Any) -> Any:
    """The value as JSON's types. A field that has a default is left out while it holds it."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if is_dataclass(value):
        items = ((name, getattr(value, name), default) for name, default in _listed(value))
        return {name: as_json(item) for name, item, default in items if default is MISSING or item != default}
    return [as_json(item) for item in value]


@dataclass(frozen=True, kw_only=True)
class Result:
    def to_dict(self) -> dict[str, Any]:
        """Exactly what the command prints with `--json`."""
        return as_json(self)  # type: ignore[no-any-return]

    def rows(self) -> list[dict[str, Any]]:
        """Flat rows with the same keys in each, as `pandas.DataFrame` and `csv.DictWriter` take them."""
        raise NotImplementedError

    def report(self) -> Iterator[Section]:
        """The tables and sentences that the command prints and the app shows."""
        raise NotImplementedError

    def to_svg(self) -> str:
        """The result as a picture, for those that have one."""
        raise InputError(f"a result of the kind {type(self).__name__} has no picture")


@dataclass(frozen=True, kw_only=True)
class ModelResult(Result):
    model: str
    precision: str


@dataclass(frozen=True, kw_only=True)
class Branching(ModelResult):
    """A result that holds continuations of one prompt."""

    _branches: "Branches | None" = unlisted(None)

    def searched(self) -> "list[Branch]":
        """The continuations that were not drawn, and so did not reach a tree step by step."""
        return [each for each in self._branches.items if each.stream is None] if self._branches else []

    def save(self, name: str | None = None) -> str:
        """Save the prompt and its continuations as a new tree, which the app opens. Returns the tree's name."""
        if self._branches is None:
            raise InputError("a tree holds the walks of one prompt; `tokenwalk explore --cases` opens many cases")
        return self._branches.save(name)


def made_by(predictor: Predictor) -> dict[str, Any]:
    """The fields of a `ModelResult`."""
    return {"model": predictor.model.identity.name, "precision": predictor.model.identity.precision}


def flat(records: Any) -> list[dict[str, Any]]:
    """Each record's fields that hold a single value."""
    rows = ({name: getattr(record, name) for name, _ in _listed(record)} for record in records)
    return [
        {
            name: value
            for name, value in row.items()
            if not isinstance(value, tuple | list | bytes | dict) and not is_dataclass(value)
        }
        for row in rows
    ]


@dataclass(frozen=True, kw_only=True)
class Token:
    id: int
    text: str  # like "bytes:\xe2\x80" if the bytes are not UTF-8 alone
    bytes: bytes


def token(vocabulary: Vocabulary, id: int) -> dict[str, Any]:
    """The fields of a `Token`."""
    return {"id": id, "text": token_text(vocabulary.pieces[id]), "bytes": vocabulary.pieces[id]}


@dataclass(frozen=True, kw_only=True)
class Scored:
    logprob: float | None  # None if it is unknown, or if the probability is 0
    impossible: bool = False  # the probability is 0, as only in a table model


def scored(logprob: float | None) -> dict[str, Any]:
    """The fields of a `Scored`."""
    return {"logprob": finite(logprob), "impossible": logprob == -math.inf}


def logprob_of(record: Scored) -> float | None:
    """The record's logprob as the engine has it, with -inf for what is impossible."""
    return -math.inf if record.impossible else record.logprob


def finite(number: float | None) -> float | None:
    """JSON has no infinity."""
    return number if number is not None and math.isfinite(number) else None
