"""One self-contained HTML page: the coloured text, alternatives on hover, and the tree. It holds no script."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from string import Template

from tokenwalk.engine.buckets import BY_PROBABILITY
from tokenwalk.engine.carrying import stretches
from tokenwalk.engine.characters import texts
from tokenwalk.engine.labels import label, running
from tokenwalk.engine.node import Node
from tokenwalk.engine.notation import show
from tokenwalk.engine.scoring import Score, total
from tokenwalk.engine.tree import Tree

ALTERNATIVES = 5
_DEEPEST = 24  # levels of indentation


def write(tree: Tree, name: str, scores: Sequence[Score] | None) -> str:
    """`scores` are those of the line's tokens. Without them, a token's alternatives are its explored siblings."""
    nodes = tree.line.nodes
    shares = texts([tree.pieces[node.token] for node in nodes])
    tokens = (_token(tree, node, shares[i], scores[i] if scores else None) for i, node in enumerate(nodes))
    legend = (f'<span class="b{index}">{escape(text)}</span>' for index, text in enumerate(BY_PROBABILITY.legend))
    return Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        title=_text(name),
        model=_text(f"{tree.model.name} {tree.model.precision}"),
        legend=" ".join(legend),
        text="".join(tokens),
        tree="\n".join(_rows(tree)),
    )


def _text(text: str) -> str:
    return escape(running(text))


def _token(tree: Tree, node: Node, share: str, score: Score | None) -> str:
    assert node.parent
    if score and tree.vocabulary:
        others = [(token, tree.vocabulary.pieces[token], logprob) for token, logprob in score.alternatives]
    else:
        others = [(other.token, tree.pieces[other.token], other.logprob) for other in node.parent.children[:10]]
    if all(token != node.token for token, _, _ in others):
        others.append((node.token, tree.pieces[node.token], node.logprob))
    lines = [f"{node.origin}, id {node.token}" + (f", rank {node.rank:,}" if node.rank else "")]
    for token, piece, logprob in others if node.depth > 1 else []:
        figures = f"{show(logprob, 'percent'):>9} {show(logprob, 'logprob'):>7}"
        lines.append(f"{'>' if token == node.token else ' '}{figures}  {label(piece)}")
    bucket = "" if node.logprob is None else f" b{BY_PROBABILITY.of(-node.logprob)}"
    tip = escape("\n".join(lines))
    return f'<span class="token{bucket}" tabindex="0" data-tip="{tip}">{_text(share)}</span>'


def _rows(tree: Tree) -> Iterator[str]:
    levels = {tree.root: -1}
    for parent, nodes, text in stretches(tree):
        last = nodes[-1]
        levels[last] = level = levels[parent] + 1
        logprob = show(total(node.logprob for node in nodes if node.depth > 1).logprob, "logprob")
        mark = "" if last.bookmark is None else f" <mark>{_text(last.bookmark or 'bookmark')}</mark>"
        shown = _text(text).replace("\n", "↵") or "…"
        current, indent = " current" * (last in tree.line), 1.2 * min(level, _DEEPEST)
        yield (
            f'<div class="row{current}" style="margin-left:{indent:.1f}em">{shown} <small>{logprob}</small>{mark}</div>'
        )
