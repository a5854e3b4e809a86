"""Why a token was likely: the parts of the text that matter, and on a second tab how the prediction forms."""

import math
from dataclasses import dataclass

from tokenwalk.engine.jobs.why.ablation import MOST_FINER
from tokenwalk.engine.jobs.why.job import ReplyQuestion, WhyJob
from tokenwalk.engine.jobs.why.parts import PromptPart, TokenPrompt, count_parts, finer
from tokenwalk.engine.jobs.why.reply_result import Finding, WhyReply, remark
from tokenwalk.engine.jobs.why.result import quoted
from tokenwalk.engine.jobs.why.target import Target
from tokenwalk.engine.pictures.shading import NEUTRAL
from tokenwalk.engine.results.result import Result
from tokenwalk.engine.text.words import is_punctuation
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.errors import InputError
from tokenwalk.models.model import Layered
from tokenwalk.models.text.vocabulary import Ids
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.jobs import Running
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays import layers
from tokenwalk.tui.overlays.base import Listing
from tokenwalk.tui.panes.marking import Marking
from tokenwalk.tui.terminal.cells import cell_len, head
from tokenwalk.tui.terminal.rows import Box, Row, bar, fit, prose, spread, token_label, wrapped

_BAR = 10  # cells
_LEGEND: Row = [
    ("against", "faint"),
    (" 10×", "b0"),
    (" 1.5×", "b1"),
    (" for", "faint"),
    (" 1.5×", "b3"),
    (" 10×", "b4"),
]


@dataclass(frozen=True)
class WhyQuestion:
    """Why `tokens` follow `node`, which is on the current branch."""

    node: Node
    tokens: Ids
    rival: Ids = ()
    of_the_prompt: bool = False  # whether only the prompt's parts are deleted, as is always so in a conversation


async def explain(ui: Explorer, question: WhyQuestion) -> None:
    ui.open(view := WhyView(ui, question))
    try:
        await view.measure(ui)
    finally:
        if view.result is None:
            ui.close(view)


class WhyView(Listing):
    place = "side"
    about = (
        "Each figure is an experiment: that text is deleted, and the model is asked again. The Prompt is orange where "
        "it speaks for the token, and blue where against. Against another token, a chance is the share of the two.\n"
        "The cause is a smallest set of parts that accounts for the token. A fact that is stated twice shows only "
        "there. The lead-in is the last words, which always matter. A ? is what a server hides.\n"
        "The layers show what the model would predict if it ended after each block, which is the logit lens. The "
        "chance is plotted up to its peak, and the rank on a log scale with the first at the top."
    )

    def __init__(self, ui: Explorer, question: WhyQuestion) -> None:
        self._question, node = question, question.node
        ids, turns = tuple(ui.tree.line.prefix(node)), ui.turns()
        replies = (turn for turn in turns if turn.role == "assistant" and turn.after <= node.depth <= turn.through)
        reply = next(replies, None)
        end = node.prompt_length if question.of_the_prompt or reply else node.depth
        self._length = end = max(end, reply.after if reply else 0)
        self._source = TokenPrompt(ui.vocabulary, ids[:end], [turn for turn in turns if turn.after < end])
        self._target = Target(question.tokens, ids[end:], question.rival)
        self._ids = ids
        self._levels: list[
            tuple[Running, tuple[PromptPart, ...], int]
        ] = []  # a run, the parts it opened, and their row
        self.blocks: list[layers.LayerRow] = []
        self.on_layers, self._other_index = False, 0

    @property
    def result(self) -> WhyReply | None:
        return self._levels[-1][0].result if self._levels else None

    async def shown_result(self, ui: Explorer) -> Result | None:
        return await layers.as_result(ui, self._ids, self.followed) if self.on_layers else self.result

    @property
    def _findings(self) -> list[Finding]:
        return self.result.findings() if self.result else []

    @property
    def _chosen(self) -> Finding | None:
        findings = self._findings
        return findings[self.index] if not self.on_layers and self.index < len(findings) else None

    @property
    def followed(self) -> Ids:
        return (self._target.tokens[0], *self._target.rival[:1])

    async def measure(self, ui: Explorer, within: tuple[PromptPart, ...] = ()) -> None:
        running = Running(WhyJob(), subject=ReplyQuestion(self._source, self._target, within))
        self._levels.append((running, within, self.index))
        self.index = 0
        try:
            await running.until_a_key(ui)
        finally:
            if running.result is None:
                self.index = self._levels.pop()[2]

    def marking(self, ui: Explorer) -> Marking | None:
        if self.on_layers or not self._levels:
            return None
        styles: dict[int, str] = {}
        for result in (running.result for running, _, _ in self._levels if running.result):
            for part in result.parts:
                shade = result.shade(part)
                style = "faint" if part._without is None else "" if shade == NEUTRAL else f"b{shade}"
                styles |= {index + 1: style for index in self._source.tokens_of(part._part)}
        chosen = [] if ui.job or not self._chosen else [self._source.tokens_of(p._part) for p in self._chosen.parts]
        styles |= {index + 1: f"{styles[index + 1]} underline" for tokens in chosen for index in tokens}
        return Marking(styles, _LEGEND, chosen[0].start + 1 if chosen else None)

    def count(self, ui: Explorer) -> int:
        return len(self.blocks if self.on_layers else self._findings)

    def rows_wanted(self, ui: Explorer, width: int) -> int:
        if self.on_layers:
            return len(self.blocks) + 5
        return max(min(self.count(ui), 12) + 3, 7) + 2 * bool(self.result and self.result.unlucky)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        result, (tokens, _, rival) = self.result, self._target
        rather = f" rather than {_name(ui, rival, 14)}" if rival else ""
        if self.on_layers:
            plots = layers.plots(ui, self.blocks, self.index, width, min(max((height - 6) // 5, 1), 2))
            top = [*plots, layers.heading(ui, self.followed)]
            rows = self.listed(ui, top, lambda at: layers.block_row(ui, at + 1, self.blocks[at]), width, height)
            foot = [("early blocks are only a rough reading", "faint")]
            return Box(f"How {_name(ui, tokens[:1], 24)} forms, block by block", rows, (), foot)
        title = f"Why {_name(ui, tokens, 24)}{rather}?"
        if result is None:
            return Box(title, [])
        whole = result.figure(result._whole, ui.notation) + (" of the two" if rival else "")
        return Box(title, self._rows(ui, result, width, height), [(whole, "bold")])

    def _rows(self, ui: Explorer, result: WhyReply, width: int, height: int) -> list[Row]:
        findings, (running, within, _) = result.findings(), self._levels[-1]
        figures = [result.figure(each.without, ui.notation) for each in findings]
        column = max([len("it would be"), *map(cell_len, figures)])
        sizes = [abs(each.size) for each in findings if not each.is_lead_in and math.isfinite(each.size)]
        peak = max([*sizes, 1.0])

        def row(at: int) -> Row:
            parts, without, size, note, is_lead_in = findings[at]
            text = " + ".join(prose(part.text.strip().encode(errors="surrogateescape")[:400]) for part in parts)
            text += "" if parts[1:] else parts[0]._which
            style = "faint" if is_lead_in else "accent"
            figure = [(bar(abs(size) / peak, _BAR), style), (figures[at].rjust(column + 1), "")]
            room = width - 2 - _BAR - column - 1
            return [*spread([(text, "")], [(f" {remark(note, without)} ", "faint")], room), *figure]

        says_why_not = running.whole and not result.cause and not within
        top = wrapped(result.luck(), width, "bold")[:3] if result.unlucky and not within else []
        top += wrapped(result.conclusion(ui.notation), width, "bold")[:2] if says_why_not else []
        if findings:
            del top[max(height - 3, 1) :]  # the heading, a row and the rest always have room
            what = "  without this word" if within and result.by == "word" else "  without this"
            top.append(spread([(what, "faint")], [("it would be", "faint")], width))
        rest = [fit([(f"  {text}", "faint")], width)] if (text := result.rest(findings)) else []
        rows = self.listed(ui, top, row, width, height - len(rest))
        return [*rows, *rest]

    def advice(self, ui: Explorer) -> str:
        if self._levels and not self._levels[-1][0].whole and not self.on_layers:
            return "Stopped early: the grey text was not tried, and the cause may be missing."
        return ""

    def _parts_to_open(self) -> tuple[PromptPart, ...]:
        """The chosen row's paragraphs together, since a fact may be stated in each; or else one sentence."""
        parts = tuple(part._part for part in self._chosen.parts) if self._chosen else ()
        if count_parts(parts, "sentence") > len(parts):
            return parts
        return tuple(part for part in parts if finer(part, MOST_FINER))[:1]

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        if self.on_layers:
            return [("tab", "the text"), ("up", "earlier blocks")]
        predictor = ui.session.predictor
        parts, outer = self._parts_to_open(), self._levels[-2][0].result if len(self._levels) > 1 else None
        offered = {
            ("enter", "try it as a branch"): self._chosen,
            ("right", "sentences" if count_parts(parts, "sentence") > len(parts) else "words"): parts,
            ("left", f"{outer.by}s" if outer else ""): outer,
            ("tab", "layers"): predictor and isinstance(predictor.model, Layered),
        }
        return [key for key, applies in offered.items() if applies]

    async def key(self, ui: Explorer, key: Key) -> None:
        way = {"back": -1, "forward": 1}.get(ui.keymap.id_of(key.name) or "")
        if key.name in ("tab", "shift+tab"):
            await self._switch_tab(ui)
        elif way and self.on_layers:
            self.move(ui, way)
        elif way == 1 and (parts := self._parts_to_open()):
            await self.measure(ui, parts)
        elif way == -1 and len(self._levels) > 1:
            self.index = self._levels.pop()[2]
        else:
            await super().key(ui, key)

    async def _switch_tab(self, ui: Explorer) -> None:
        async def read() -> None:
            self.blocks = await ui.runner.run(lambda model: layers.read_blocks(model, self._ids, self.followed))
            self._other_index = len(self.blocks) - 1

        if self.blocks or await ui.stoppable("Reading the layers", read()):
            self.on_layers, self.index, self._other_index = not self.on_layers, self._other_index, self.index

    async def choose(self, ui: Explorer) -> None:
        """Add the text without the chosen parts as a branch. The old one stays as it is."""
        if not (chosen := self._chosen) or not (result := self.result):
            return
        if not self._question.node.attached:
            raise InputError("That place is no longer in the tree.")
        tree, source, old = ui.tree, self._source, self._question.node.prompt_length
        parts = [part._part for part in chosen.parts]
        ids = source.prompt(parts).context(ui.vocabulary)
        in_prompt = [part for part in parts if source.tokens_of(part).start < old]
        length = max(len(source.prompt(in_prompt).context(ui.vocabulary)) - (self._length - old), 1)
        ui.close_views()
        ui.notes.anchor = None
        with ui.session.keeping_the_prompt():
            tree.new_prompt(ids[:length])
            start = tree.cursor
            place = tree.extend(start, (*ids[length:], *self._target.before), "typed")
            tree.move(tree.extend(place, self._target.tokens, "typed"))
        tree.move(start if self._question.of_the_prompt else place)
        change = " becomes ".join(result.figure(each, ui.notation) for each in (result._whole, chosen.without))
        again = f"{ui.keymap.name('walks')} counts again, and " if self._question.of_the_prompt else ""
        ui.say(
            f"A new branch without {quoted(chosen.parts, 40)}: {change}. {again}{ui.keymap.name('undo')} takes it back."
        )


def _name(ui: Explorer, tokens: Ids, width: int) -> str:
    data = ui.vocabulary.spell(tokens)
    text = (
        token_label(data) if len(tokens) == 1 and not is_punctuation(data) else f'"{prose(data[: 8 * width]).strip()}"'
    )
    return text if cell_len(text) <= width else head(text, width - 1) + "…"
