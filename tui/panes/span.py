"""The selected span: its probability as a product, and its logprob as the matching sum."""

from collections.abc import Sequence

from tokenwalk.engine.text.numbers import magnitude, show
from tokenwalk.tui.explorer.state import Explorer, View
from tokenwalk.tui.terminal.rows import Box, Row


def selected(ui: Explorer) -> tuple[int, int] | None:
    """The depths between which the selected tokens lie. Leaving the branch of the other end drops the selection."""
    anchor = ui.notes.anchor
    if anchor is None or anchor not in ui.tree.line:
        return None
    return min(anchor.depth, ui.tree.cursor.depth), max(anchor.depth, ui.tree.cursor.depth)


def written_out(logprobs: Sequence[float | None], count: int, whole: float | None, width: int) -> list[Row]:
    """The product over the sum, term above term, with as many of the `count` terms as fit."""
    product, total = "product ", "sum     "
    room = width - len(f" × … = {show(whole, 'decimal')}") - 1
    for index, logprob in enumerate(logprobs):
        factor, term = show(logprob, "decimal"), show(logprob, "logprob")
        size = max(len(factor), len(term))
        if len(product) + size + 3 > room:
            count = max(count, len(logprobs) + 1)
            break
        product += " × " * bool(index) + factor.rjust(size)
        total += " + " * bool(index) + term.rjust(size)
    if count > len(logprobs):
        product, total = product + " × …", total + " + …"
    return [
        [(f"{product} = ", ""), (show(whole, "decimal"), "bold")],
        [(f"{total} = ", ""), (show(whole, "logprob"), "bold")],
    ]


class SpanView(View):
    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        after, through = selected(ui) or (0, 0)
        key = ui.keymap.name
        foot = [(f"{key('copy')} copies · {key('select')} ends", "faint")]
        whole = ui.tree.line.total(after, through)
        if not whole.tokens:
            return Box("Span", [[(f"Move with {key('back')} and {key('forward')} to select tokens.", "")]], (), foot)
        first = through - whole.tokens
        logprobs = [node.logprob for node in ui.tree.line.nodes[first : min(through, first + width // 4)]]
        perplexity = "?" if whole.mean is None else magnitude(-whole.mean)
        facts = f"{whole.tokens:,} tokens · {ui.show(whole.logprob)} · perplexity {perplexity}"
        return Box("Span", written_out(logprobs, whole.tokens, whole.logprob, width), [(facts, "")], foot)
