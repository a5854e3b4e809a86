"""Filling `{{name}}` in a template with the cells of a row. What a cell holds is never read as a template."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from tokenwalk.models.errors import InputError

_BLANK = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}")


def column_name(column: str) -> str:
    """The name in lower case, with an underscore for each space or hyphen."""
    return re.sub(r"[\s-]+", "_", column.strip().lower())


def has_blank(template: str) -> bool:
    return bool(_BLANK.search(template))


@dataclass
class Blanks:
    """`cells` are a row's filled ones, and `columns` those of the whole table, both by their `column_name`."""

    cells: Mapping[str, Any]
    columns: Collection[str] = ()
    used: set[str] = field(default_factory=set)  # the columns that have filled a blank

    def fill(self, template: str, escape: Callable[[str], str] = str) -> str:
        return _BLANK.sub(lambda blank: escape(self._text_for(blank)), template)

    def _text_for(self, blank: re.Match[str]) -> str:
        names = column_name(blank[1]), f"metadata.{column_name(blank[1])}"
        name = next((name for name in names if name in self.cells or name in self.columns), None)
        if name is None:
            raise InputError(f"no column fills {blank[0]:.40}; there are {', '.join(sorted(self.columns)):.200}")
        self.used.add(name)
        cell = self.cells.get(name, "")
        return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, default=str)
