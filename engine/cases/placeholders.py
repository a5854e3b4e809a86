"""Filling `{{name}}` in a text with the cells of a row. What a cell holds is never read as a template."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from tokenwalk.engine.cases.cells import column_name, is_empty, nested_in
from tokenwalk.engine.inputs.table import cell_text, quoted_names
from tokenwalk.models.errors import InputError

PLACEHOLDER = re.compile(r"\{\{([^{}]+)\}\}")
_JINJA_TAG = re.compile(r"\{%(?:(?!\{%).)*?%\}|\{#(?:(?!\{#).)*?#\}", re.S)
_JINJA_EXPRESSION = re.compile(r"[|(~+]| if ")
_STEP = re.compile(r"""\[\s*["']?([^\]"']+)["']?\s*\]""")  # as in choices[0] and a["b"]
_ABSENT = object()

Escape = Callable[[str], str]


def has_placeholder(text: str) -> bool:
    return bool(PLACEHOLDER.search(text))


def refuse_jinja(text: str) -> None:
    """Refuse a statement or a comment of Jinja's, which would otherwise reach the model as it stands."""
    if tag := _JINJA_TAG.search(text):
        raise InputError(
            f"{tag[0]!r:.40} is Jinja, which is not run; only {{{{name}}}} is filled. A text that the model is to get "
            "as it stands can go in a column, since a cell is never read as a template"
        )


@dataclass
class Placeholders:
    """`cells` are a row's filled ones, and `columns` those of the whole table, both by their `column_name`."""

    cells: Mapping[str, Any]
    columns: Collection[str] = ()
    used: set[str] = field(default_factory=set)  # the columns that have filled a placeholder
    empty: set[str] = field(default_factory=set)  # and those of them in which this row has nothing

    def fill(self, template: str, escape: Escape = str) -> str:
        return PLACEHOLDER.sub(lambda found: escape(_as_text(self._cell_for(found))), template)

    def fill_check(self, template: str, escape: Escape = str) -> str:
        """As `fill`, but an empty cell is refused: every reply holds the empty text, so the check would say nothing."""
        for found in PLACEHOLDER.finditer(template):
            if is_empty(self._cell_for(found)):
                raise InputError(f"its cell for {found[0]!r:.40} is empty, so there is nothing to look for")
        return self.fill(template, escape)

    def fill_nested(self, value: Any) -> Any:
        """Fill every text in a JSON value."""
        if isinstance(value, Mapping):
            return {key: self.fill_nested(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.fill_nested, value))
        return self.fill(value) if isinstance(value, str) else value

    def whole_cell(self, template: str) -> object:
        """The cell itself, which may be a list, if the template is one placeholder and nothing else."""
        found = PLACEHOLDER.fullmatch(template.strip())
        return None if found is None else self._cell_for(found)

    def _cell_for(self, found: re.Match[str]) -> object:
        name = column_name(found[1])
        if name in self.cells or name in self.columns:
            self.used.add(name)
            self.empty |= {name} - self.cells.keys()
            return self.cells.get(name)
        steps = _STEP.sub(r".\1", found[1].strip()).split(".")
        for column, *path in (steps, ["metadata", *steps]):  # Inspect keeps a sample's own fields in `metadata`
            cell = _nested_cell(self.cells.get(column := column_name(column), _ABSENT), path)
            if cell is not _ABSENT:
                self.used.add(column)
                return cell
        shown = " ".join(found[0].split())
        if _JINJA_EXPRESSION.search(shown):
            raise InputError(f"{shown:.40} is an expression of Jinja's, which is not run; only {{{{name}}}} is filled")
        raise InputError(f"no column fills {shown:.40}; there are {quoted_names(self._names())}")

    def _names(self) -> list[str]:
        """What a placeholder may name in this row, down to the fields of its objects."""
        objects = {name: value for name, cell in self.cells.items() if isinstance(value := nested_in(cell), Mapping)}
        fields = (f"{name}.{key}" for name, value in objects.items() for key in value)
        return sorted({*self.columns, *self.cells, *fields})


def _nested_cell(cell: object, path: list[str]) -> object:
    for step in path:
        cell = nested_in(cell)
        if isinstance(cell, Mapping):
            alike = (value for key, value in cell.items() if column_name(str(key)) == column_name(step))
            cell = cell[step] if step in cell else next(alike, _ABSENT)
        elif isinstance(cell, list | tuple) and step.isdecimal() and len(step) < 9 and int(step) < len(cell):
            cell = cell[int(step)]
        else:
            return _ABSENT
    return cell


def _as_text(cell: object) -> str:
    text = cell_text(cell)
    return json.dumps(nested_in(cell), ensure_ascii=False, default=str) if text is None else text
