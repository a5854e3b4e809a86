"""The Sampler pane: a control for each stage, in the order in which they run, then the preset and the seed."""

from tokenwalk.engine.limits import plain
from tokenwalk.engine.sampling.sampler import PRESETS
from tokenwalk.engine.sampling.stages import BIAS, STAGES
from tokenwalk.tui.explorer.controls import controls
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer, Pane
from tokenwalk.tui.terminal.rows import Box, Row, fit, spread, token_label

HINT = "temperature and top-p are usually set one at a time"
_WITH_HELP = 58  # cells for a control and its line of help
_CONTROLS = len(STAGES) + 2


class SamplerPane(Pane):
    footer = (("down", "choose"), ("forward", "adjust, or type a value"), ("off", "off"), ("sampler", "done"))

    def __init__(self) -> None:
        self._grid = (0, 0)  # rows, and the width of a column

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        sampler = ui.tree.sampler
        both = {"temperature", "top-p"} <= set(sampler.active)
        foot = [(HINT, "warning" if both else "faint")] if both or height > 1 else []
        if height == 1:
            self._grid = (0, 0)
            return Box("Sampler", [summary(ui, width)], (), foot)
        columns = -(-_CONTROLS // height)
        with_help = width // columns >= _WITH_HELP
        count = min(height, _CONTROLS) if with_help else height - 1
        columns = -(-_CONTROLS // count)
        self._grid = (count, width // columns)
        cells = [fit(control_cell(ui, name, with_help), width // columns) for name in controls(sampler)]
        rows = [[span for cell in cells[y::count] for span in cell] for y in range(count)]
        if not with_help:
            rows.append([(f"{ui.control}: {_help(ui, ui.control)}", "")])
        return Box("Sampler", rows, (), foot)

    def move(self, ui: Explorer, rows: int) -> None:
        names = controls(ui.tree.sampler)
        ui.control = names[max(min(names.index(ui.control) + rows, len(names) - 1), 0)]

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        (count, width), names = self._grid, controls(ui.tree.sampler)
        if y < count and (index := max(x, 0) // width * count + y) < len(names):
            ui.control = names[index]
        return None


def _help(ui: Explorer, name: str) -> str:
    sampler = ui.tree.sampler
    if name == BIAS and sampler.biases and ui.session.predictor:
        pieces = ui.vocabulary.pieces
        return ", ".join(f"{token_label(pieces[token])} {bias:+g}" for token, bias in sampler.biases[:12])
    if name in STAGES:
        return STAGES[name].help
    return PRESETS[sampler.preset].help if name == "preset" else "the same seed draws the same"


def rows_wanted(width: int, *, focused: bool, roomy: bool) -> int:
    if roomy and width >= 2 * _WITH_HELP:
        return -(-_CONTROLS // 2)
    return -(-_CONTROLS // (width // 25)) + 1 if focused or roomy else 1


def summary(ui: Explorer, width: int) -> Row:
    """One line: the stages that are on, and the control that - and + adjust."""
    sampler, predictor = ui.tree.sampler, ui.session.predictor
    row: Row = [(f"top-k {predictor.model.can.top} (server)", "")] if predictor and predictor.model.can.top else []
    for name in sampler.order:
        if name in sampler.active or name == ui.control:
            text = sampler.describe(name) + " (off)" * (name not in sampler.active)
            row += [(" → " * bool(row), "faint"), (text, "underline" if name == ui.control else "")]
    if not sampler.active:
        what = "" if ui.control in STAGES else f" the {ui.control}"
        row.append((f"  {ui.keymap.name('less')} {ui.keymap.name('more')} adjust{what}", "faint"))
    preset = "" if sampler.preset == "default" and ui.control != "preset" else f" {sampler.preset} ·"
    return spread(row, [(f"{preset} seed {sampler.seed}", "faint")], width)


def control_cell(ui: Explorer, name: str, with_help: bool) -> Row:
    sampler, chosen = ui.tree.sampler, name == ui.control
    if name in STAGES:
        value = "on" if name == BIAS else plain(sampler.value(name))
        value = value if name in sampler.active or name == "temperature" else "off"
    else:
        value = str(getattr(sampler, name))
    style = "reverse" if chosen and ui.focus is ui.panes.sampler else "bold" if name in sampler.active else ""
    text = f"{'>' if chosen else ' '}{name} {value.rjust(22 - len(name))}"
    return [(text, style), (f" {_help(ui, name)}" if with_help else "", "faint")]
