"""YAML, read as the JSON that it spells. So `no`, `007`, `1:30` and a date stay the texts that were typed."""

import re
from collections.abc import Hashable
from typing import Any

import yaml
from yaml.nodes import MappingNode, ScalarNode

from tokenwalk.engine.inputs.files import LONGEST_TEXT, MB
from tokenwalk.engine.inputs.records import LARGEST_FILE, spelled_number
from tokenwalk.models.errors import InputError

_DEEPEST = 100  # levels
_VALUE_SIZE = 10  # characters that a value counts for, besides its text
_CUT_SHORT = re.compile(r" #\w")  # after a text without quotation marks, as in: Where is order #12?
_TAG = "tag:yaml.org,2002:"
_PLAIN_VALUES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9][0-9]{0,99}",
    "float": r"-?(0|[1-9][0-9]{0,99})\.[0-9]+([eE][-+]?[0-9]{1,2})?",
    "merge": r"<<",
}
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_SafeLoader):  # type: ignore[misc]
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_TAG + kind, re.compile(rf"(?:{pattern})\Z")) for kind, pattern in _PLAIN_VALUES.items()]
    }

    def flatten_mapping(self, node: MappingNode) -> None:
        """Refuse a repeated key, of which the library would keep the last. Then merge what `<<` names."""
        if not hasattr(node, "is_checked"):  # merging may repeat a key
            node.is_checked = True  # type: ignore[attr-defined]
            seen = set[Hashable]()
            for key, value in node.value:
                place = f"line {key.start_mark.line + 1}"
                if not isinstance(key, ScalarNode):
                    raise InputError(f"{place}: a text that starts with {{{{ needs quotation marks around it")
                if node.flow_style and value.value == "" and not value.style:
                    raise InputError(
                        f"{place}: {key.value!r:.40} has no value; in {{…}}, quote a text that holds a comma"
                    )
                if key.value in seen:
                    raise InputError(f"{place}: {key.value!r:.40} is given twice; keep one, or give it a list")
                seen.add(key.value)
        super().flatten_mapping(node)

    def construct_text(self, node: ScalarNode) -> str:
        """Drop the line end that closes a block, as is done for a prompt's file."""
        text: str = self.construct_scalar(node)
        return text.removesuffix("\n") if node.style in ("|", ">") else text


_Loader.add_constructor(_TAG + "str", _Loader.construct_text)
_Loader.add_constructor(_TAG + "float", lambda loader, node: spelled_number(loader.construct_scalar(node)))


def yaml_documents(text: str) -> list[Any]:
    """The documents of a YAML file that are not empty."""
    if len(text) > LONGEST_TEXT:
        raise InputError(f"it is over the limit of {LONGEST_TEXT // MB} MB for YAML; use JSON Lines")
    try:
        _check_events(text)
        return [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        line = "".join(text.split("\n")[number : number + 1])
        raise InputError(f"it is not YAML: {error.problem} at line {number + 1}{_advice(line, text)}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"it is not YAML: {' '.join(str(error).split())}") from None


def _advice(line: str, text: str) -> str:
    """What commonly causes a fault in such a line."""
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return "; indent with spaces, not tabs"
    if line.startswith("```"):
        return "; remove the ``` around it"
    if ":\xa0" in text:
        return "; a colon is followed by a no-break space, where YAML needs a plain one"
    return '; check its indent, and put quotation marks around a text that holds ": " or starts with a sign'


def _check_events(text: str) -> None:
    """Before anything is built, refuse a tag, a text cut short by #, deep nesting, and aliases that expand far."""
    size, sizes = 0, dict[str, int]()  # with every alias written out; and of each anchor's value
    opened: list[tuple[str | None, int]] = []  # each unfinished collection's anchor, and the size before it
    for event in yaml.parse(text, _Loader):
        place, before = f"line {event.start_mark.line + 1}" if event.start_mark else "it", size
        if (tag := getattr(event, "tag", None)) and tag != _TAG + "str":
            raise InputError(
                f"{place}: the tag {tag.removeprefix(_TAG)!r:.40} is not read; put quotation marks around a text"
            )
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in sizes:
                raise InputError(f"{place}: *{event.anchor:.40} names no anchor that is finished above it")
            size += sizes[event.anchor]
        elif isinstance(event, yaml.ScalarEvent):
            if event.value and not event.style and event.end_mark and _CUT_SHORT.match(text, event.end_mark.index):
                raise InputError(
                    f'{place}: " #" starts a comment; put quotation marks around the text, or a space after #'
                )
            size += _VALUE_SIZE + len(event.value)
            sizes[event.anchor or ""] = size - before
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, before))
            size += _VALUE_SIZE
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor or ""] = size - start
        if len(opened) > _DEEPEST:
            raise InputError(f"{place} is nested more than {_DEEPEST} deep")
        if size > LARGEST_FILE:
            raise InputError(f"{place}: with its aliases written out, it is over the limit of {LARGEST_FILE // MB} MB")
