"""A tree as flat records, which the store and the JSON export share. Reading checks every field."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tokenwalk.engine.limits import Range
from tokenwalk.engine.sampling.sampler import TOKEN_ID, Sampler
from tokenwalk.engine.tree.node import ORIGINS, Node
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError
from tokenwalk.models.model import Identity

VERSION = 1
_COUNT = Range(0, 2**53, whole=True)
_LOGPROB, _RANK, _ENTROPY = Range(-(10**9), 0), Range(1, 2**31, whole=True), Range(0, 64)


class Record(NamedTuple):
    """A node. The root has id 0, and neither parent nor token."""

    id: int
    parent: int | None = None
    token: int | None = None
    origin: str = "prompt"
    sampler: int | None = None  # an index into the list of samplers
    logprob: float | None = None
    rank: int | None = None
    entropy: float | None = None
    draws: int = 0
    remembered: int | None = None
    folded: bool = False
    bookmark: str | None = None


def record_of(node: Node, samplers: dict[Sampler, int]) -> Record:
    """`samplers` numbers the settings met so far, and gains the node's."""
    return Record(
        node.id,
        node.parent.id if node.parent else None,
        node.token if node.parent else None,
        node.origin,
        samplers.setdefault(node.sampler, len(samplers)) if node.sampler else None,
        node.logprob,
        node.rank,
        node.entropy,
        node.draws,
        node.remembered.id if node.remembered else None,
        node.folded,
        node.bookmark,
    )


def header_of(tree: Tree) -> dict[str, Any]:
    return {
        "model": {key: getattr(tree.model, key) for key in ("name", "revision", "precision")},
        "vocabulary": tree.digest,
        "ends": sorted(tree.ends),
        "size": tree.size,
        "cursor": tree.cursor.id,
        "sampler": tree.sampler.saved(),
        "last_run": tree.last_run and list(tree.last_run),
    }


def read_sampler(form: object, place: str) -> Sampler:
    try:
        return Sampler().updated(form)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def text_at(value: object, place: str) -> str:
    if value is None:
        raise InputError(f"{place} is missing")
    if not isinstance(value, str):
        raise InputError(f"{place} must be text, not {value!r:.40}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{place} has half a character at position {error.start}") from None
    return value


def typed(value: Any, kind: type, place: str) -> Any:
    if not isinstance(value, kind):
        raise InputError(f"{place} must be {'a list' if kind is list else 'an object'}, not {value!r:.40}")
    return value


def build_tree(
    header: Mapping[str, Any], pieces: dict[int, bytes], samplers: list[Sampler], records: Iterable[Record]
) -> Tree:
    """The tree, from records that nobody has checked. An error names the field at fault."""
    model = typed(header.get("model"), dict, "model")
    identity = Identity(*(text_at(model.get(key), f"model.{key}") for key in ("name", "revision", "precision")))
    tree = Tree(identity, read_sampler(header.get("sampler"), "sampler"))
    tree.digest = text_at(header.get("vocabulary"), "vocabulary")
    tree.ends = frozenset(int(TOKEN_ID.check(token, "ends")) for token in typed(header.get("ends"), list, "ends"))
    tree.pieces = pieces
    nodes: dict[int, Node] = {}
    remembered: list[tuple[int, Node, int]] = []
    for index, record in enumerate(records):
        try:
            node = _read_node(record, nodes, tree, samplers)
        except InputError as error:
            raise InputError(f"nodes[{index}].{error}") from None
        if record.remembered is not None:
            remembered.append((index, node, record.remembered))
    for index, node, child in remembered:
        node.remembered = nodes.get(child) if type(child) is int else None
        if node.remembered is None or node.remembered.parent is not node:
            raise InputError(f"nodes[{index}].remembered is {child!r:.40}, which is not one of its children")
    for node in nodes.values():
        if len(node.children) > 1 and len({child.token for child in node.children}) < len(node.children):
            raise InputError(f"the node with id {node.id} has two children with the same token")
    tree.size = len(nodes) - 1
    if tree.size != header.get("size"):
        raise InputError(f"size is {header.get('size')!r:.40}, but there are {tree.size} nodes under the root")
    if type(cursor := header.get("cursor")) is not int or cursor not in nodes:
        raise InputError(f"cursor is {cursor!r:.40}, which is no node's id")
    if (run := header.get("last_run")) is not None:
        if len(typed(run, list, "last_run")) != 2:
            raise InputError("last_run must be a node's id and a length")
        tree.last_run = (int(_COUNT.check(run[0], "last_run")), int(_COUNT.check(run[1], "last_run")))
        tree.next_id = max(tree.next_id, tree.last_run[0] + 1)
    tree.line.follow(0)
    tree.move(nodes[cursor])
    tree.settle()
    return tree


def _read_node(record: Record, nodes: dict[int, Node], tree: Tree, samplers: list[Sampler]) -> Node:
    if not nodes:
        if record.id != 0 or record.parent is not None:
            raise InputError("id must be 0, with no parent: the first node is the root")
        node = tree.root
    else:
        if type(record.id) is not int or not tree.next_id <= record.id <= _COUNT.high:
            raise InputError(f"id must be a whole number above the one before, not {record.id!r:.40}")
        if type(record.parent) is not int or record.parent not in nodes:
            raise InputError(f"parent is {record.parent!r:.40}, which is not the id of an earlier node")
        if type(record.token) is not int or record.token not in tree.pieces:
            raise InputError(f"token is {record.token!r:.40}, which is not among the tokens listed")
        if record.origin not in ORIGINS:
            raise InputError(f"origin must be one of {', '.join(ORIGINS)}, not {record.origin!r:.40}")
        if record.sampler is not None and not (type(record.sampler) is int and 0 <= record.sampler < len(samplers)):
            raise InputError(f"sampler is {record.sampler!r:.40}, which is not among the samplers listed")
        parent = nodes[record.parent]
        sampler = None if record.sampler is None else samplers[record.sampler]
        node = Node(record.id, parent, record.token, ORIGINS[ORIGINS.index(record.origin)], sampler)
        parent.children.append(node)
        tree.next_id = record.id + 1
    if record.logprob is not None:
        node.logprob = _LOGPROB.check(record.logprob, "logprob")
        node.scored = tree.noted = True
    if record.rank is not None:
        node.rank = int(_RANK.check(record.rank, "rank"))
    if record.entropy is not None:
        node.entropy = _ENTROPY.check(record.entropy, "entropy")
    if record.draws != 0:
        node.draws = int(_COUNT.check(record.draws, "draws"))
    if record.folded not in (False, True):
        raise InputError(f"folded must be true or false, not {record.folded!r:.40}")
    node.folded = bool(record.folded)
    if record.bookmark is not None:
        node.bookmark = text_at(record.bookmark, "bookmark")
    nodes[node.id] = node
    return node
