"""Our own JSON, which holds everything that the store does but its pruned branches and its trust."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.storage import records
from tokenwalk.engine.storage.records import STRIDE, VERSION, Form, Header, Record, TokenId, decoded, misfit
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError
from tokenwalk.models.model import ProgressCallback, silent

FORMAT = "tokenwalk-tree"
MARK = re.compile(rf'"format"\s*:\s*"{FORMAT}"')  # inside a JSON string, these quotes would be escaped


class _Token(Struct):
    id: TokenId
    bytes: list[Annotated[int, Meta(ge=0, le=255)]]


class _Version(records.Superseded, kw_only=True):
    version: Annotated[int, Meta(ge=1)]


@dataclass(kw_only=True)
class _Export(Header):
    tokens: list[_Token]
    samplers: list[Form]
    nodes: list[Raw]  # decoded one by one, so that other threads get their turn


def write(tree: Tree, progress: ProgressCallback = silent) -> str:
    def compact(value: Any) -> str:
        return msgspec.json.encode(value).decode()

    samplers: dict[Sampler, int] = {}
    nodes = sorted(tree.root.subtree(), key=lambda node: node.id)
    parts = []
    for start in range(0, len(nodes), STRIDE):
        progress("Writing nodes", start, len(nodes))
        parts.append(",\n".join(compact(records.record_of(node, samplers)) for node in nodes[start : start + STRIDE]))
    used = sorted({node.token for node in nodes if node.parent})
    lists = {
        "tokens": [compact(_Token(token, list(tree.pieces[token]))) for token in used],
        "samplers": [compact(sampler.saved()) for sampler in samplers],
        "nodes": parts,
    }
    header = records.header_of(tree)
    header.model.source = tree.model.source
    head = {"format": FORMAT, "version": VERSION} | vars(header)
    fields = [f'"{key}": {compact(value)}' for key, value in head.items()]
    fields += [f'"{key}": [\n' + ",\n".join(items) + "\n]" for key, items in lists.items()]
    return "{\n" + ",\n".join(fields) + "\n}\n"


def read(text: str, progress: ProgressCallback = silent) -> Tree:
    """Read an export of any format up to ours. Fields that an older one lacks get their defaults."""
    if (head := decoded(text, _Version)).version > VERSION:
        raise InputError(f"it was written by a newer tokenwalk (format {head.version}; this one reads {VERSION})")
    export = decoded(text, _Export)
    head.migrate(export)
    pieces = {token.id: bytes(token.bytes) for token in export.tokens}
    samplers = [records.read_sampler(form, f"samplers[{index}]") for index, form in enumerate(export.samplers)]
    tree = records.build_tree(export, pieces, samplers, _records(export.nodes), progress)
    tree.trusted = False
    return tree


def _records(nodes: list[Raw]) -> Iterator[Record]:
    decode = msgspec.json.Decoder(Record, strict=False).decode
    for index, node in enumerate(nodes):
        try:
            yield decode(node)
        except msgspec.ValidationError as error:
            raise misfit(error, f"nodes[{index}]") from None
