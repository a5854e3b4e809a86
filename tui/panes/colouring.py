"""The ways to colour the running text, each with its legend."""

from tokenwalk.engine.text.numbers import BY_ENTROPY, BY_PROBABILITY, BY_RANK
from tokenwalk.engine.tree.node import Node
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.terminal.rows import Row

COLOURINGS = {
    "probability": "by each token's probability",
    "rank": "by each token's rank among its candidates",
    "entropy": "by how unsure the model was in each place",
    "tokens": "token boundaries and ids",
    "removed": "the tokens that the current sampler would have removed",
    "none": "none",
}
_SCALES = {"probability": BY_PROBABILITY, "rank": BY_RANK, "entropy": BY_ENTROPY}


def bucket(logprob: float | None) -> str:
    return "" if logprob is None else f"b{BY_PROBABILITY.of(-logprob)}"


def style_of(ui: Explorer, node: Node) -> str:
    if ui.colouring == "tokens":
        return "b0" if node.depth % 2 else "b3"
    if ui.colouring == "removed":
        verdicts = ui.notes.verdicts
        return "b4" if verdicts.get(node) else "" if node in verdicts else "faint"
    if ui.colouring == "probability":
        return bucket(node.logprob)
    value = {"rank": node.rank, "entropy": node.entropy}.get(ui.colouring)
    return "" if value is None else f"b{_SCALES[ui.colouring].of(value)}"


def legend(ui: Explorer) -> Row:
    if scale := _SCALES.get(ui.colouring):
        return [(f"{ui.colouring}:", "faint"), *((f" {text}", f"b{i}") for i, text in enumerate(scale.legend))]
    if ui.colouring == "tokens":
        characters = len(ui.tree.spell(ui.tree.line.nodes).decode(errors="replace"))
        return [("token", "b0"), (f"[id] · {len(ui.tree.line):,} tokens, {characters:,} characters", "faint")]
    if ui.colouring == "removed":
        return [("could be drawn ", ""), ("removed", "b4"), ("[by stage] not judged", "faint")]
    return [("no colouring", "faint")]
