"""Several ways to go on from the cursor, each to the end of a sentence, to choose from."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Walk, draw_walks
from tokenwalk.engine.limits import Range
from tokenwalk.engine.text.numbers import chance
from tokenwalk.engine.text.sentences import line_end, sentence_end
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.text.vocabulary import Vocabulary
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.explorer.views import Preview
from tokenwalk.tui.overlays.base import Listing
from tokenwalk.tui.overlays.entry import LineEntry
from tokenwalk.tui.terminal.rows import Box, Row, fit, prose, spread, styled, wrapped

_AT_ONCE = 4
_MARGINS = 10  # cells, for the bullet and the figure
_LONGEST = {"sentence": 80, "line": 200}  # tokens
_TOKENS = Range(1, 1000, whole=True)


class Continuations(Listing):
    """They are drawn as idle work, so that keys work meanwhile. Each enters the tree once it is whole."""

    place = "side"
    about = (
        "Ways to go on from the cursor, drawn with the sampler as it is set. The text shows the highlighted one in its "
        "place. When you take one, the others stay in the tree as branches.\n"
        "The figure is the model's logprob of the whole continuation: nearer to 0 is likelier, as short ones are."
    )

    def __init__(self, ui: Explorer) -> None:
        self._start, self._text = ui.start(grow=True), ui.text()
        self._before = ui.vocabulary.spell(ui.ids()[-8:]).decode(errors="replace")
        self._tree, self._tip = ui.tree, ui.tree.line.tip
        self._walks: list[Walk] = []
        self._is_taken = False
        self._ends: dict[int, Node] = {}  # by stream
        self._rows = 0
        self._first = 0  # the first line in view
        self._lines: list[int] = []  # whose each line in view is
        self._more(ui)

    def _more(self, ui: Explorer) -> None:
        first = max([self._start.draws, *(walk.stream + 1 for walk in self._walks)])
        self.index = len(self._walks)
        self._walks += map(Walk, range(first, first + _AT_ONCE))

    def count(self, ui: Explorer) -> int:
        return len(self._walks)

    def rows_wanted(self, ui: Explorer, width: int) -> int:
        """It only grows, so that the panes do not jump when the same words are drawn twice."""
        lines = sum(len(self._wrapped(ui, walk, width)) for walk in self._walks)
        self._rows = max(self._rows, lines, _AT_ONCE)
        return self._rows

    def _wrapped(self, ui: Explorer, walk: Walk, width: int) -> list[Row]:
        text = prose(ui.vocabulary.spell(walk.tokens)).strip(" ") + ("" if walk.finish == "stop" else "…")
        return wrapped(text, width - _MARGINS) or [[]]

    def preview(self, ui: Explorer) -> Preview | None:
        return Preview(self._start, ui.vocabulary.spell(self._walks[self.index].tokens))

    async def refresh(self, ui: Explorer) -> None:
        if waiting := [walk for walk in self._walks if not walk.finish]:
            await self._draw(ui, waiting)

    async def _draw(self, ui: Explorer, walks: list[Walk]) -> None:
        reach, sampler = ui.tree.reach, ui.tree.sampler
        length = _LONGEST.get(reach) or int(_TOKENS.parse(reach, "the length"))

        def passes(predictor: Predictor) -> Iterator[list[Walk]]:
            for grown in draw_walks(predictor, self._text, sampler, list(map(_copy, walks)), length):
                for walk in grown:
                    _end_at_reach(walk, self._before, reach, predictor.vocabulary)
                yield list(map(_copy, grown))

        def take(grown: list[Walk]) -> None:
            for walk in grown:
                index = next(index for index, each in enumerate(self._walks) if each.stream == walk.stream)
                self._walks[index] = walk
                if walk.finish:
                    self._plant(ui, walk)
            ui.progressed("Drawing")

        await ui.runner.stream(passes, take)
        ui.host.repaint()

    def _plant(self, ui: Explorer, walk: Walk) -> None:
        node, tree = self._start, ui.tree
        for token, score in zip(walk.tokens, walk.scores, strict=True):
            node = tree.add_drawn(node, token, score.figures, tree.sampler, walk.stream)
        twin = next((each for each in self._walks if self._ends.get(each.stream) is node), None)
        self._ends[walk.stream] = node
        if twin:  # the same words again are nothing to choose from
            chosen = twin if self._walks[self.index] is walk else self._walks[self.index]
            self._walks.remove(walk)
            self.index = self._walks.index(chosen)
        self.move(ui, 0)

    def move(self, ui: Explorer, rows: int) -> None:
        """The Tree's trunk is the one that is previewed."""
        super().move(ui, rows)
        ui.tree.move(self._ends.get(self._walks[self.index].stream, self._start))
        ui.tree.move(self._start)

    def _keep_unfinished(self, ui: Explorer) -> None:
        for walk in [walk for walk in self._walks if walk.tokens and not walk.finish]:
            self._plant(ui, walk)

    def highlighted(self, ui: Explorer) -> Node | None:
        return self._ends.get(self._walks[self.index].stream)

    def closed(self, ui: Explorer) -> None:
        if ui.tree is not self._tree:
            return
        is_taken = self._is_taken or ui.tree.cursor is not self._start  # a row's action can go there too
        self._keep_unfinished(ui)
        ui.tree.move(self._tip)
        ui.tree.move(self._start)
        if not is_taken and self._tip is self._start and self._ends:
            self._put_aside(ui)

    def _put_aside(self, ui: Explorer) -> None:
        """At the end of a text, a branch that stayed would become its next sentence, and be copied and exported."""
        tree = ui.tree
        tree.begin("declining")
        for head in self._start.children[:]:
            if all(node.bookmark is None for node in head.subtree()):
                tree.prune(head)
        if self._start.children:
            ui.say("None taken. The bookmarked one follows the cursor, dimmed.")
        else:
            ui.say(f"None taken; {ui.keymap.name('undo')} brings them back as branches.")

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        lines: list[tuple[int, Row]] = []
        for index, walk in enumerate(self._walks):
            figure = chance(walk.total.logprob, "logprob") if walk.finish and not ui.zoomed else ""
            for number, row in enumerate(self._wrapped(ui, walk, width)):
                chosen = index == self.index
                body = styled(fit(row, width - _MARGINS), "reverse") if chosen else row
                lead = ("  " if number else "> " if chosen else "• ", "accent")
                lines.append((index, spread([lead, *body], [("" if number else figure, "faint")], width)))
        own = [at for at, (index, _) in enumerate(lines) if index == self.index]
        self._first = max(min(max(self._first, own[-1] - height + 1), own[0], len(lines) - height), 0)
        shown = lines[self._first : self._first + height]
        self._lines, self.page = [index for index, _ in shown], _AT_ONCE
        reach = ui.tree.reach
        unit = f"to the end of the {reach}" if reach in _LONGEST else f"{reach} tokens each"
        foot = [(f"{self.index + 1} of {len(self._walks)}", "faint")]
        heads = [] if ui.zoomed else [(width - 1, "logprob")]
        return Box(f"Continuations, {unit}", [row for _, row in shown], (), foot, heads)

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [
            ("down", "preview"),
            ("enter", "take"),
            (ui.keymap.key("sentences"), "more"),
            ("tab", "length"),
        ]

    def advice(self, ui: Explorer) -> str:
        if len(self._walks) == 1:
            return "Every draw gave this one; a higher temperature gives more variety."
        return ""

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        was, self.index = self.index, self._lines[y] if y < len(self._lines) else self.index
        return Key("enter") if y < len(self._lines) and was == self.index else None

    async def key(self, ui: Explorer, key: Key) -> None:
        if ui.keymap.id_of(key.name) == "sentences":
            self._more(ui)
        elif key.name == "tab" and ui.tree.reach == "line":
            advice = f"Type {_TOKENS}; or leave it empty, for a sentence."
            ui.open(LineEntry("Tokens in each", lambda text: self._reach(ui, text), advice=advice))
        elif key.name == "tab":
            self._reach(ui, "line" if ui.tree.reach == "sentence" else "sentence")
        else:
            await super().key(ui, key)

    def _reach(self, ui: Explorer, text: str) -> None:
        reach = text.strip() or "sentence"
        ui.tree.set(ui.tree, "reach", reach if reach in _LONGEST else str(_TOKENS.parse(reach, "The length")))
        self._walks, self._ends = [], {}
        self._more(ui)

    async def choose(self, ui: Explorer) -> None:
        walk = self._walks[self.index]
        if not walk.finish:
            await self._draw(ui, [walk])
        node = self._ends[walk.stream]
        self._is_taken = True
        ui.close(self)
        ui.tree.move(node)
        ui.tree.set(ui.tree, "last_run", (node.id, node.depth - self._start.depth))


def _copy(walk: Walk) -> Walk:
    """One for each thread."""
    return replace(walk, tokens=walk.tokens[:], scores=walk.scores[:], data=walk.data[:])


def _end_at_reach(walk: Walk, before: str, reach: str, vocabulary: Vocabulary) -> None:
    """Only the token after a sentence shows that it has ended, and that one is given back."""
    text = walk.data.decode(errors="surrogateescape")
    end = sentence_end(before, text) if reach == "sentence" else line_end(text) if reach == "line" else None
    if end is not None:
        size = len(text[:end].encode(errors="surrogateescape"))
        count = 1 + sum(upto < size for upto in accumulate(len(vocabulary.pieces[token]) for token in walk.tokens))
        del walk.tokens[count:], walk.scores[count:]
        walk.finish = "stop"
