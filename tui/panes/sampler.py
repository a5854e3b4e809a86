"""The Sampler pane: a control for each stage, in the order in which they run, then the preset and the seed."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from tokenwalk.engine.limits import SEED, plain
from tokenwalk.engine.sampling.sampler import PRESETS, Sampler
from tokenwalk.engine.sampling.stages import BIAS, STAGES
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.overlays.entry import LineEntry
from tokenwalk.tui.panes.base import Pane
from tokenwalk.tui.terminal.rows import Box, Row, fit, spread, token_label

if TYPE_CHECKING:
    from tokenwalk.tui.explorer.state import Explorer

HINT = "temperature and top-p are usually set one at a time"
_WITH_HELP = 58  # cells for a control and its line of help
_CONTROLS = len(STAGES) + 2


class SamplerPane(Pane):
    footer = (("down", "choose"), ("forward", "adjust, or type a value"), ("off", "off"), ("sampler", "done"))

    def __init__(self) -> None:
        self.chosen = "temperature"
        self._grid = (0, 0)  # rows, and the width of a column

    def rows_wanted(self, width: int, *, focused: bool, roomy: bool) -> int:
        if roomy and width >= 2 * _WITH_HELP:
            return -(-_CONTROLS // 2)
        return -(-_CONTROLS // (width // 25)) + 1 if focused or roomy else 1

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        sampler = ui.tree.sampler
        both = {"temperature", "top-p"} <= set(sampler.active)
        foot = [(HINT, "warning" if both else "faint")] if both or height > 1 else []
        if height == 1:
            self._grid = (0, 0)
            return Box("Sampler", [self.summary(ui, width)], (), foot)
        columns = -(-_CONTROLS // height)
        with_help = width // columns >= _WITH_HELP
        count = min(height, _CONTROLS) if with_help else height - 1
        columns = -(-_CONTROLS // count)
        self._grid = (count, width // columns)
        cells = [fit(self._cell(ui, name, with_help), width // columns) for name in _controls(sampler)]
        rows = [[span for cell in cells[y::count] for span in cell] for y in range(count)]
        if not with_help:
            rows.append([(f"{self.chosen}: {_help(ui, self.chosen)}", "")])
        return Box("Sampler", rows, (), foot)

    def summary(self, ui: Explorer, width: int) -> Row:
        """One line: the stages that are on, and the control that - and + adjust."""
        sampler, predictor = ui.tree.sampler, ui.session.predictor
        row: Row = [(f"top-k {predictor.model.top_n} (server)", "")] if predictor and predictor.model.top_n else []
        for name in sampler.order:
            if name in sampler.active or name == self.chosen:
                text = sampler.describe(name) + " (off)" * (name not in sampler.active)
                row += [(" → " * bool(row), "faint"), (text, "underline" if name == self.chosen else "")]
        if not sampler.active:
            what = "" if self.chosen in STAGES else f" the {self.chosen}"
            row.append((f"  {ui.keymap.name('less')} {ui.keymap.name('more')} adjust{what}", "faint"))
        preset = "" if sampler.preset == "default" and self.chosen != "preset" else f" {sampler.preset} ·"
        return spread(row, [(f"{preset} seed {sampler.seed}", "faint")], width)

    def control_line(self, ui: Explorer) -> Row:
        """The chosen control alone, with its help."""
        return self._cell(ui, self.chosen, True)

    def _cell(self, ui: Explorer, name: str, with_help: bool) -> Row:
        sampler, chosen = ui.tree.sampler, name == self.chosen
        if name in STAGES:
            value = "on" if name == BIAS else plain(sampler.value(name))
            value = value if name in sampler.active or name == "temperature" else "off"
        else:
            value = str(getattr(sampler, name))
        style = "reverse" if chosen and ui.focus is self else "bold" if name in sampler.active else ""
        text = f"{'>' if chosen else ' '}{name} {value.rjust(22 - len(name))}"
        return [(text, style), (f" {_help(ui, name)}" if with_help else "", "faint")]

    def move(self, ui: Explorer, rows: int) -> None:
        names = _controls(ui.tree.sampler)
        self.chosen = names[max(min(names.index(self.chosen) + rows, len(names) - 1), 0)]

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        (count, width), names = self._grid, _controls(ui.tree.sampler)
        if y < count and (index := max(x, 0) // width * count + y) < len(names):
            self.chosen = names[index]
        return None

    def takes(self, ui: Explorer, key: Key) -> bool:
        id = ui.keymap.id_of(key.name)
        if id in ("back", "forward"):
            self.adjust(ui, -1 if id == "back" else 1)
        elif id == "take" or (id is None and key.name in "0123456789.,"):
            self._type(ui, "" if id else key.name)
        else:
            return False
        return True

    def adjust(self, ui: Explorer, direction: int) -> None:
        sampler, name = ui.tree.sampler, self.chosen
        if name == "seed":
            ui.set_sampler(replace(sampler, seed=int(min(max(sampler.seed + direction, 0), SEED.high))))
        elif name == "preset":
            presets = list(PRESETS)
            ui.set_sampler(sampler.with_preset(presets[(presets.index(sampler.preset) + direction) % len(presets)]))
        elif name == BIAS:
            ui.say(_BIAS_ADVICE.format(ui.keymap.name("ban"), ui.keymap.name("boost")))
        else:
            value = sampler.value(name)
            notches = [notch for notch in STAGES[name].notches[::direction] if (notch - value) * direction > 0]
            ui.set_sampler(sampler.with_value(name, notches[0] if notches else value))

    def switch_off(self, ui: Explorer) -> None:
        sampler, name = ui.tree.sampler, self.chosen
        if name == "preset":
            ui.set_sampler(sampler.with_preset("default"))
        elif name in STAGES:
            ui.set_sampler(replace(sampler, biases=()) if name == BIAS else sampler.with_value(name, STAGES[name].off))

    def reorder(self, ui: Explorer, direction: int) -> None:
        sampler = ui.tree.sampler
        if self.chosen in sampler.order and 0 <= (to := sampler.order.index(self.chosen) + direction) < len(STAGES):
            ui.set_sampler(sampler.with_order([sampler.order[to], self.chosen][::direction]))

    def _type(self, ui: Explorer, start: str) -> None:
        name = self.chosen
        if name in (BIAS, "preset"):
            self.adjust(ui, 1)
            return
        allowed = SEED if name == "seed" else STAGES[name].allowed

        def submit(text: str) -> None:
            ui.set_sampler(ui.tree.sampler.updated({name: allowed.parse(text, name)}))

        ui.open(LineEntry(name, submit, start, advice=f"Type {allowed}."))


_BIAS_ADVICE = "In Next token, {} bans the highlighted token and {} boosts it."


def _controls(sampler: Sampler) -> list[str]:
    return [*sampler.order, "preset", "seed"]


def _help(ui: Explorer, name: str) -> str:
    sampler = ui.tree.sampler
    if name == BIAS and sampler.biases and ui.session.predictor:
        pieces = ui.vocabulary.pieces
        return ", ".join(f"{token_label(pieces[token])} {bias:+g}" for token, bias in sampler.biases[:12])
    if name in STAGES:
        return STAGES[name].help
    return PRESETS[sampler.preset].help if name == "preset" else "the same seed draws the same"
