"""Wrapping the current line into rows, a piece at a time: only what changed, and only as far as is in view."""

from bisect import bisect_right
from collections import deque
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from tokenwalk.engine.text.tokens import running, unfinished
from tokenwalk.engine.tree.line import LONG
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.tui.terminal.capabilities import ascii_only
from tokenwalk.tui.terminal.rows import token_label


class Piece(NamedTuple):
    """A token's text, or the part of it that is in one row."""

    depth: int
    text: str
    tag: bool = False  # a note after the token, not the token itself


class _Layout(NamedTuple):
    nodes: list[Node]
    rows: list[list[Piece]]
    was_tip: bool
    tags: dict[Node, str]


class Flow:
    def __init__(self, tree: Tree, width: int, *, as_tokens: bool) -> None:
        self.tree, self.width, self.as_tokens = tree, width, as_tokens
        self.rows: list[list[Piece]] = [[]]
        self._nodes: list[Node] = []  # those laid out
        self._was_tip = False  # whether the last of them ended the line
        self._tags: dict[Node, str] = {}
        self._left: deque[_Layout] = deque(maxlen=8)  # of long branches, so that going back to one lays nothing out

    def update(self, tags: dict[Node, str]) -> None:
        """Drop the rows that no longer hold."""
        line = self.tree.line
        self._resume()
        valid = line.shared_with(self._nodes)
        if tags != self._tags:
            valid = min(valid, *(node.depth - 1 for node, _ in tags.items() ^ self._tags.items()))
            self._tags = tags
        if valid == len(self._nodes) and self._was_tip == (valid == len(line)):
            return
        # The row before may take a word back, and a token that was or is the last may hold half a character.
        row = max(self._find(valid) - 1, 0)
        while row and not (self.rows[row] and self.rows[row][0].depth > self._last_depth(row - 1)):
            row -= 1
        del self._nodes[self.rows[row][0].depth - 1 if row else 0 :]
        self.rows[row:] = [[]]
        self._was_tip = False

    def _resume(self) -> None:
        """Put a long layout aside if the line has left it, and take up the one that has most of the line."""
        shared_with = self.tree.line.shared_with
        valid = shared_with(self._nodes)
        best = max(self._left, key=lambda layout: shared_with(layout.nodes), default=None)
        if len(self._nodes) - valid > LONG:
            self._left.append(_Layout(self._nodes[:], self.rows[:], self._was_tip, self._tags))
        if best and shared_with(best.nodes) > valid + LONG:
            self._left = deque((layout for layout in self._left if layout is not best), self._left.maxlen)
            self._nodes, self.rows, self._was_tip, self._tags = best

    def row_of(self, depth: int, beyond: int) -> int:
        """The row in which the token at `depth` ends, having laid out `beyond` more rows if there are any."""
        self._extend(depth, 0)
        self._extend(0, self._find(depth) + beyond + 2)
        return self._find(depth)

    def _last_depth(self, row: int) -> int:
        return self.rows[row][-1].depth if self.rows[row] else len(self._nodes)

    def _find(self, depth: int) -> int:
        def first_depth(row: list[Piece]) -> int:
            return row[0].depth if row else len(self._nodes)  # the empty row after a last newline is that token's

        return max(bisect_right(self.rows, depth, key=first_depth) - 1, 0)

    def _extend(self, depth: int, rows: int) -> None:
        nodes = self.tree.line.nodes
        used = sum(cell_len(piece.text) for piece in self.rows[-1])
        while len(self._nodes) < len(nodes) and (len(self._nodes) < depth or len(self.rows) < rows):
            node = nodes[len(self._nodes)]
            self._nodes.append(node)
            self._was_tip = node.depth == len(nodes)
            *lines, last = self._text(node).split("\n")
            for text in lines:
                self._place(Piece(node.depth, text + token_label(b"\n")), used)
                self.rows.append([])
                used = 0
            if last or not lines:
                used = self._place(Piece(node.depth, last), used)
            if tag := f"[{node.token}]" if self.as_tokens else self._tags.get(node):
                used = self._place(Piece(node.depth, tag, True), used)

    def _text(self, node: Node) -> str:
        tree = self.tree
        piece = tree.pieces[node.token]
        data = unfinished(tree.spell(tree.line.nodes[max(node.depth - 4, 0) : node.depth - 1])) + piece
        if self.as_tokens or not data.strip(b" "):  # a token of nothing but spaces would not show otherwise
            return token_label(piece)
        if not self._was_tip and not data.isascii():
            data = data[: len(data) - len(unfinished(data))]
        return running(data.decode(errors="surrogateescape"), ascii_only=ascii_only())

    def _place(self, piece: Piece, used: int) -> int:
        """Add the piece, and return how much of the last row is then used."""
        size, row = cell_len(piece.text), self.rows[-1]
        if used + size > self.width and row:
            starts = [i for i, each in enumerate([*row, piece]) if self._starts_word(each)]
            cut = starts[-1] if starts and starts[-1] > 0 else len(row)
            moved = sum(cell_len(each.text) for each in row[cut:])
            cut, used = (cut, moved) if moved + size <= self.width else (len(row), 0)
            self.rows.append(row[cut:])
            del row[cut:]
        *full, rest = chop_cells(piece.text, self.width) if size > self.width else [piece.text]
        for text in full:
            self.rows[-1].append(piece._replace(text=text))
            self.rows.append([])
        self.rows[-1].append(piece._replace(text=rest) if full else piece)
        return cell_len(rest) if full else used + size

    def _starts_word(self, piece: Piece) -> bool:
        return not piece.tag if self.as_tokens else piece.text.startswith(" ")
