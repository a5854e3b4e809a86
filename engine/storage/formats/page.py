"""One HTML page, with no script and nothing to load: the scenes as a handout, the coloured text and the tree."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from html import escape
from importlib.resources import files
from itertools import zip_longest
from string import Template

from tokenwalk.engine.inference.predictor import READ_ROWS, Predictor
from tokenwalk.engine.inference.scoring import Passage, Score, score, total
from tokenwalk.engine.pictures.bars import bars
from tokenwalk.engine.pictures.svg import named, settings
from tokenwalk.engine.pictures.walk import walk_picture
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text, usable
from tokenwalk.engine.text.numbers import BY_PROBABILITY, chance
from tokenwalk.engine.text.tokens import label, running, texts
from tokenwalk.engine.tree.navigation import scenes_of
from tokenwalk.engine.tree.node import Node, Scene
from tokenwalk.engine.tree.transfer import stretches
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.model import Unknown
from tokenwalk.models.text.vocabulary import Ids

_ALTERNATIVES, _BARS = 5, 8  # tokens
_QUOTED = 120  # tokens before a scene
_DEEPEST = 24  # levels of indentation


def line_scores(predictor: Predictor, ids: Ids, rows: int = READ_ROWS) -> Iterator[Score]:
    """The `scores` that `write` takes, for a line with these ids."""
    return score(predictor, [Passage(ids, 0, 0)], Sampler(), top=_ALTERNATIVES, rows=rows)


def scene_bars(predictor: Predictor, scenes: Iterable[tuple[Node, Scene]]) -> Iterator[str | None]:
    """The `pictures` that `write` takes: each scene's next token under its sampler, or None if it shows the tree."""
    for node, scene in scenes:
        picture = None
        if scene.view.get("pane") != "tree" and scene.view.get("overlay") != "walks":
            ids, model = node.ids() or (predictor.vocabulary.start,), predictor.model
            variants = [("", usable(scene.sampler, model)[0])]
            with suppress(Unknown):  # a recording has no figures off its own text
                text = Text(ids, max(node.prompt_length, 1))
                picture = bars(model.identity, predictor.after(ids), text, variants, _BARS).svg()
        yield picture


def write(
    tree: Tree, name: str, scores: Sequence[Score] | None, pictures: Sequence[str | None] = (), walk: str = ""
) -> str:
    """`scores` are those of the line's tokens. Without them, a token's alternatives are its explored siblings.

    A scene that has none of the `pictures` gets the tree around its place. `walk` is the tree's picture with its fans.
    """
    legend = (f'<span class="b{index}">{escape(text)}</span>' for index, text in enumerate(BY_PROBABILITY.legend))
    scenes = "".join(_scenes(tree, pictures))
    if walk and scenes:
        scenes = scenes.replace(walk_picture(tree), walk)
    walk = walk or walk_picture(tree)
    return Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        title=_text(name),
        model=_text(named(tree.model)),
        sampler=_text(f"{settings(tree.sampler)}, seed {tree.sampler.seed}"),
        scenes=scenes,
        walk="" if walk in scenes else f"<figure>\n{walk}</figure>\n",
        legend=" ".join(legend),
        text="".join(_spans(tree, scores)),
        tree="\n".join(_rows(tree)),
    )


def _text(text: str) -> str:
    return escape("\t".join(map(running, text.split("\t"))))


def _scenes(tree: Tree, pictures: Sequence[str | None]) -> Iterator[str]:
    scenes = scenes_of(tree)
    for number, ((node, scene), picture) in enumerate(zip_longest(scenes, pictures[: len(scenes)]), 1):
        path = node.path()
        quoted = ("…" if len(path) > _QUOTED else "") + tree.spell(path[-_QUOTED:]).decode(errors="replace").strip(" ")
        if scene.view.get("colouring") == "tokens":
            quoted = " ".join(f"{label(tree.pieces[each.token])}[{each.token}]" for each in path[-_QUOTED:])
        heading = f"Scene {number}: {scene.title}" if scene.title else f"Scene {number}"
        yield (
            f'<section class="scene">\n<h2>{_text(heading)}</h2>\n<p class="note" dir="auto">{_text(scene.note)}</p>\n'
            f'<blockquote dir="auto">{_text(quoted)}</blockquote>\n'
            f"<figure>\n{picture or walk_picture(tree, node)}</figure>\n</section>\n"
        )
    if scenes:
        yield "<h2>The current branch</h2>\n"


def _spans(tree: Tree, scores: Sequence[Score] | None) -> Iterator[str]:
    """One for each token. The tokens of a split character share one, or there would be nothing to point at."""
    nodes, first = tree.line.nodes, 0
    for end, share in enumerate(texts([tree.pieces[node.token] for node in nodes]), 1):
        if not share and end < len(nodes):
            continue
        tip = "\n\n".join(_tip(tree, nodes[index], scores[index] if scores else None) for index in range(first, end))
        logprob = total(node.logprob for node in nodes[first:end]).logprob
        bucket = "" if logprob is None else f" b{BY_PROBABILITY.of(-logprob)}"
        shown = _text(share).replace("\n", '<span class="newline"></span>\n')
        yield f'<span class="token{bucket}" tabindex="0" data-tip="{escape(tip)}">{shown}</span>'
        first = end


def _tip(tree: Tree, node: Node, score: Score | None) -> str:
    assert node.parent
    if score and tree.vocabulary:
        others = [(token, tree.vocabulary.pieces[token], logprob) for token, logprob in score.alternatives]
    else:
        others = [(other.token, tree.pieces[other.token], other.logprob) for other in node.parent.children[:10]]
    if all(token != node.token for token, _, _ in others):
        others.append((node.token, tree.pieces[node.token], node.logprob))
    lines = [f"{node.origin}, id {node.token}" + (f", rank {node.rank:,}" if node.rank else "")]
    for token, piece, logprob in others if node.depth > 1 else []:
        figures = f"{chance(logprob):>10}"
        lines.append(f"{'>' if token == node.token else ' '}{figures}  {label(piece)}")
    return "\n".join(lines)


def _rows(tree: Tree) -> Iterator[str]:
    levels = {tree.root: -1}
    for parent, nodes, text in stretches(tree):
        last = nodes[-1]
        levels[last] = level = levels[parent] + 1
        logprob = chance(total(node.logprob for node in nodes if node.depth > 1).logprob, "logprob")
        logprob = logprob if last.depth > 1 else ""  # a first token has none
        mark = "" if last.bookmark is None else f" <mark>{_text(last.bookmark or 'bookmark')}</mark>"
        shown = _text(text).replace("\n", "↵") or "…"
        current, indent = " current" if last in tree.line else "", 1.2 * min(level, _DEEPEST)
        content = f"<bdi>{shown}</bdi> <small>{logprob}</small>{mark}"  # or right-to-left text would take in the figure
        yield f'<div class="row{current}" style="margin-left:{indent:.1f}em">{content}</div>'
