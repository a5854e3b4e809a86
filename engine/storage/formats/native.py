"""Our own JSON, which holds everything that the store does."""

import json
from collections.abc import Iterator
from typing import Any

from tokenwalk.engine.sampling.sampler import TOKEN_ID, Sampler
from tokenwalk.engine.storage.records import VERSION, Record, build_tree, header_of, read_sampler, record_of, typed
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError

FORMAT = "tokenwalk-tree"


def write(tree: Tree) -> str:
    samplers: dict[Sampler, int] = {}
    nodes = sorted(tree.root.subtree(), key=lambda node: node.id)
    records = [_without_defaults(record_of(node, samplers)) for node in nodes]
    used = sorted({node.token for node in nodes[1:]})
    lists = {
        "tokens": [{"id": token, "bytes": list(tree.pieces[token])} for token in used],
        "samplers": [sampler.saved() for sampler in samplers],
        "nodes": records,
    }
    compact = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
    head = {"format": FORMAT, "version": VERSION} | header_of(tree)
    fields = [f'"{key}": {compact(value)}' for key, value in head.items()]
    fields += [f'"{key}": [\n' + ",\n".join(map(compact, items)) + "\n]" for key, items in lists.items()]
    return "{\n" + ",\n".join(fields) + "\n}\n"


def _without_defaults(record: Record) -> dict[str, Any]:
    return {key: value for key, value in record._asdict().items() if value != Record._field_defaults.get(key, ...)}


def read(document: dict[str, Any], most_nodes: int) -> Tree:
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"version must be a whole number from 1, not {version!r:.40}")
    if version > VERSION:
        raise InputError(f"it was written by a newer tokenwalk (format {version}; this one reads {VERSION})")
    nodes = typed(document.get("nodes"), list, "nodes")
    if len(nodes) - 1 > most_nodes:
        raise InputError(f"it has over {most_nodes:,} nodes")
    forms = typed(document.get("samplers"), list, "samplers")
    samplers = [read_sampler(form, f"samplers[{index}]") for index, form in enumerate(forms)]
    return build_tree(document, _pieces(typed(document.get("tokens"), list, "tokens")), samplers, _records(nodes))


def _pieces(tokens: list[Any]) -> dict[int, bytes]:
    pieces = {}
    for index, token in enumerate(tokens):
        place = f"tokens[{index}]"
        id = int(TOKEN_ID.check(typed(token, dict, place).get("id"), f"{place}.id"))
        try:
            pieces[id] = bytes(typed(token.get("bytes"), list, f"{place}.bytes"))
        except (TypeError, ValueError):
            raise InputError(f"{place}.bytes must be numbers from 0 to 255") from None
    return pieces


def _records(nodes: list[Any]) -> Iterator[Record]:
    for index, node in enumerate(nodes):
        try:
            yield Record(**typed(node, dict, f"nodes[{index}]"))
        except TypeError:
            unknown = [key for key in node if key not in Record._fields]
            fault = f"has the unknown field {unknown[0]!r:.40}" if unknown else "has no id"
            raise InputError(f"nodes[{index}] {fault}") from None
