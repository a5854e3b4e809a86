"""A tree as flat records, which the store and the JSON export share. Reading checks every field."""

import gc
import math
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from tokenwalk.engine.checks.judge import Check
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.tree.node import Count, Marks, Node, Scene
from tokenwalk.engine.tree.tree import SETTINGS, Tree, TreeSettings
from tokenwalk.models.errors import InputError
from tokenwalk.models.model import Identity, ProgressCallback

VERSION = 3
KEPT_DAYS = 30  # for pruned branches and deleted trees
STRIDE = 10_000  # nodes between two reports of progress
T = TypeVar("T")
TokenId = Annotated[int, Meta(ge=0, lt=2**31)]
Form = dict[str, Any]  # a sampler, as `Sampler.saved` gives it
_MARKS = Marks.__struct_fields__


class SceneRecord(Struct, omit_defaults=True, forbid_unknown_fields=True):
    note: str
    sampler: Form
    view: dict[str, str]
    number: Count
    title: str = ""


class Record(Marks, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A node. The root has id 0, and neither parent nor token."""

    id: Count
    parent: int | None = None
    token: int | None = None
    origin: Literal["prompt", "typed", "picked", "searched", "drawn", "carried"] = "prompt"
    sampler: Count | None = None  # an index into the list of samplers
    remembered: int | None = None
    scenes: list[SceneRecord] | None = None
    impossible: bool = False  # its logprob is -inf, for which JSON has no number
    pruned: float | None = None  # when the branch that starts here was, in Unix time


class ModelRecord(Struct, omit_defaults=True):
    name: str
    revision: str
    precision: str
    served: str | None = None
    tokenizer: str | None = None
    source: str | None = None


@dataclass(kw_only=True)
class Header(TreeSettings):
    model: ModelRecord
    vocabulary: str
    ends: list[TokenId]
    size: int
    cursor: int
    sampler: Form


class Superseded(Struct):
    """The fields that a header had in older formats only."""

    check: Check | None = None  # format 2

    def migrate(self, header: Header) -> None:
        if self.check:
            header.checks = (self.check,)


def record_of(node: Node, samplers: dict[Sampler, int], pruned: float | None = None) -> Record:
    """`samplers` numbers the settings met so far, and gains the node's."""
    record = Record(
        node.id,
        node.parent.id if node.parent else None,
        node.token if node.parent else None,
        node.origin,  # type: ignore[arg-type]
        samplers.setdefault(node.sampler, len(samplers)) if node.sampler else None,
        node.remembered.id if node.remembered else None,
        [_scene_record(scene) for scene in node.scenes] or None,
        pruned=pruned,
    )
    for name in _MARKS:
        setattr(record, name, getattr(node, name))
    if node.logprob == -math.inf:
        record.logprob, record.impossible = None, True
    return record


def _scene_record(scene: Scene) -> SceneRecord:
    return SceneRecord(scene.note, scene.sampler.saved(), dict(scene.view), scene.number, scene.title)


def header_of(tree: Tree) -> Header:
    """Without the model's source, which can be megabytes."""
    model = tree.model
    return Header(
        model=ModelRecord(model.name, model.revision, model.precision, model.served, model.tokenizer),
        vocabulary=tree.digest,
        ends=sorted(tree.ends),
        size=tree.size,
        cursor=tree.cursor.id,
        sampler=tree.sampler.saved(),
        **{name: getattr(tree, name) for name in SETTINGS},
    )


def misfit(error: msgspec.ValidationError, place: str = "") -> InputError:
    """The error with its place first, as in `nodes[3].parent: expected int | null, got str`."""
    fault, _, path = str(error).partition(" - at `$")
    place = (place + path.removesuffix("`")).removeprefix(".")
    if missing := re.fullmatch("Object missing required field `(.*)`", fault):
        return InputError(f"{place}.{missing[1]} is missing".removeprefix("."))
    return InputError(f"{place}: {fault[0].lower()}{fault[1:].replace('`', ''):.80}".removeprefix(": "))


def decoded(text: str | bytes, kind: type[T], place: str = "") -> T:
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except msgspec.ValidationError as error:
        raise misfit(error, place) from None


def read_sampler(form: object, place: str) -> Sampler:
    try:
        return Sampler.restored(form)
    except InputError as error:
        raise InputError(f"{place}: ", *error.args) from None


@contextmanager
def uncollected() -> Iterator[None]:
    """Without garbage collections, each of which would visit all the nodes made so far and stop every thread."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@uncollected()
def build_tree(
    header: Header,
    pieces: dict[int, bytes],
    samplers: list[Sampler],
    records: Iterable[Record],
    progress: ProgressCallback,
) -> Tree:
    """The tree, if the records fit together. An error names the field at fault."""
    tree = Tree(Identity(**msgspec.structs.asdict(header.model)), read_sampler(header.sampler, "sampler"))
    tree.digest, tree.ends, tree.pieces = header.vocabulary, frozenset(header.ends), pieces
    for name in SETTINGS:
        setattr(tree, name, getattr(header, name))
    nodes: dict[int, Node] = {}
    remembered: list[tuple[int, Node, int]] = []
    for index, record in enumerate(records):
        if index % STRIDE == 0:
            progress("Reading nodes", tree.size, max(header.size, tree.size))
        try:
            node = nodes[record.id] = _read_node(record, nodes, tree, samplers)
        except InputError as error:
            raise InputError(f"nodes[{index}].", *error.args) from None
        if record.remembered is not None:
            remembered.append((index, node, record.remembered))
    for index, node, child in remembered:
        node.remembered = nodes.get(child)
        if node.remembered is None or node.remembered.parent is not node or node.remembered in tree.pruned:
            raise InputError(f"nodes[{index}].remembered is {child}, which is not one of its children")
    for node in nodes.values():
        if len(node.children) > 1 and len({child.token for child in node.children}) < len(node.children):
            raise InputError(f"the node with id {node.id} has two children with the same token")
    if tree.size != header.size:
        raise InputError(f"size is {header.size}, but there are {tree.size} nodes under the root")
    if header.cursor not in nodes or not nodes[header.cursor].attached:
        raise InputError(f"cursor is {header.cursor}, which is no node's id")
    if tree.last_run:
        tree.next_id = max(tree.next_id, tree.last_run[0] + 1)
    tree.pruned = dict(sorted(tree.pruned.items(), key=lambda item: item[1]))
    tree.line.follow(0)
    tree.move(nodes[header.cursor])
    tree.purge(before=time.time() - KEPT_DAYS * 86_400)
    return tree


def _read_node(record: Record, nodes: dict[int, Node], tree: Tree, samplers: list[Sampler]) -> Node:
    if not nodes:
        if record.id != 0 or record.parent is not None:
            raise InputError("id must be 0, with no parent: the first node is the root")
        node = tree.root
    else:
        if record.id < tree.next_id:
            raise InputError(f"id must be above the one before, not {record.id}")
        if record.parent not in nodes:
            raise InputError(f"parent is {record.parent}, which is not the id of an earlier node")
        if record.token not in tree.pieces:
            raise InputError(f"token is {record.token}, which is not among the tokens listed")
        if record.sampler is not None and record.sampler >= len(samplers):
            raise InputError(f"sampler is {record.sampler}, which is not among the samplers listed")
        parent = nodes[record.parent]
        sampler = None if record.sampler is None else samplers[record.sampler]
        node = Node(record.id, parent, record.token, record.origin, sampler)
        if record.pruned is None:
            parent.children.append(node)
        else:
            tree.pruned[node] = record.pruned
        node.attached = parent.attached and record.pruned is None
        tree.size += node.attached
        tree.next_id = record.id + 1
    for name in _MARKS:
        setattr(node, name, getattr(record, name))
    if record.impossible:
        node.logprob = -math.inf
    if node.logprob is not None:
        node.scored = tree.noted = True
    if record.scenes:
        node.scenes = tuple(
            Scene(each.note, read_sampler(each.sampler, f"scenes[{index}].sampler"), each.view, each.number, each.title)
            for index, each in enumerate(record.scenes)
        )
    return node
