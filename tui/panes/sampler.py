"""The Sampler pane: a control for each stage in use, in the order in which they run, then the preset and the seed."""

from tokenwalk.engine.sampling.parameters import Number
from tokenwalk.engine.sampling.presets import PRESETS
from tokenwalk.engine.sampling.stages import BIAS
from tokenwalk.tui.explorer.controls import ADD, controls, stage_of
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer, Pane
from tokenwalk.tui.terminal.rows import Box, Row, fit, scrolled, spread, token_label

HINT = "temperature and top-p are usually set one at a time"
_BARE, _WITH_HELP = 25, 58  # cells for a control, and for one with its line of help
_MOST_ROWS = 6


class SamplerPane(Pane):
    about = (
        "Sampler: the stages that change the model's chances before a token is drawn, in the order in which they run. "
        "The same seed draws the same."
    )

    def __init__(self) -> None:
        self._grid = (0, 0)  # rows, and the width of a column
        self._left = 0  # the first column in view

    def footer_of(self, ui: Explorer) -> list[tuple[str, str]]:
        own = [("forward", "adjust"), ("take", "type"), ("off", "off")]
        if ui.control == ADD:
            own = [("take", "list the stages")]
        elif ui.control == "preset":
            own = [("take", "next preset"), ("off", "default")]
        elif ui.control == "seed":
            own = own[:2]
        return [("down", "choose"), *own, ("sampler", "done")]

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        sampler, names = ui.tree.sampler, controls(ui)
        both = {"temperature", "top-p"} <= set(sampler.active)
        foot = [(HINT, "faint")] if both and width > len(HINT) + 2 else []
        if sampler.missing:
            foot = [(f"kept, but not installed: {', '.join(sampler.missing)}", "warning")]
        if height == 1:
            self._grid = (0, 0)
            return Box("Sampler", [summary(ui, width)], (), foot)
        with_help = len(names) <= height * (width // _WITH_HELP)
        count = height if with_help or ui.focus is not self else height - 1
        needed = -(-len(names) // count)
        columns = min(needed, max(width // _BARE, 1))
        self._grid = (count, width // columns)
        self._left = scrolled(self._left, names.index(ui.control) // count, columns, needed)
        shown = names[self._left * count :][: columns * count]
        cells = [fit(control_cell(ui, name, with_help), width // columns) for name in shown]
        rows = [[span for cell in cells[y::count] for span in cell] for y in range(count)]
        if not with_help and ui.focus is self:
            rows.append([(f"{ui.control}: {_help(ui, ui.control)}", "")])
        corner = [(f"{len(names) - len(shown)} more", "faint")] if len(shown) < len(names) else []
        return Box("Sampler", rows, corner, foot)

    def move(self, ui: Explorer, rows: int) -> None:
        names = controls(ui)
        ui.control = names[max(min(names.index(ui.control) + rows, len(names) - 1), 0)]

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        (count, width), names = self._grid, controls(ui)
        if y < count and (index := (self._left + max(x, 0) // width) * count + y) < len(names):
            ui.control = names[index]
            return Key(ui.keymap.key("take")) if ui.control == ADD else None
        return None


def _help(ui: Explorer, name: str) -> str:
    """What the control does, or else the value that is too long for its cell."""
    sampler = ui.tree.sampler
    if name == ADD:
        return "top-p, DRY, a regex and others"
    if name in ("preset", "seed"):
        return PRESETS[sampler.preset].help if name == "preset" else "the same seed draws the same"
    if name == BIAS and sampler.biases and ui.session.predictor:
        pieces = ui.vocabulary.pieces
        return ", ".join(f"{token_label(pieces[token])} {bias:+g}" for token, bias in sampler.biases[:12])
    parameter, value = sampler.parameter(name), sampler.value(name)
    return parameter.show(value) if value and not isinstance(parameter, Number) else parameter.help


def rows_wanted(width: int, count: int) -> int:
    """For `count` controls."""
    with_help = -(-count // max(width // _WITH_HELP, 1))
    return max(with_help, 2) if with_help <= 4 else min(-(-count // max(width // _BARE, 1)) + 1, _MOST_ROWS)


def summary(ui: Explorer, width: int) -> Row:
    """One line: the stages that are on, and the control that - and + adjust."""
    sampler, predictor = ui.tree.sampler, ui.session.predictor
    chosen = stage_of(sampler, ui.control)
    row: Row = [(f"top-k {predictor.model.can.top} (listed)", "")] if predictor and predictor.model.can.top else []
    for name in sampler.order:
        if name in sampler.active or name == chosen:
            text = sampler.describe(name) + ("" if name in sampler.active or name == "temperature" else " (off)")
            row += [(" → " if row else "", "faint"), (text, "underline" if name == chosen else "")]
    preset = "" if sampler.preset == "default" and ui.control != "preset" else f" {sampler.preset} ·"
    return spread(row, [(f"{preset} seed {sampler.seed}", "faint")], width)


def control_cell(ui: Explorer, name: str, with_help: bool) -> Row:
    sampler, chosen, on = ui.tree.sampler, name == ui.control, False
    label, value = ("add a stage…", "") if name == ADD else (name, "")
    if name in ("preset", "seed"):
        value = str(getattr(sampler, name))
    elif found := sampler.find(name):
        stage, parameter = found
        on = sampler.value(name) != parameter.default
        value = parameter.show(sampler.value(name)) if isinstance(parameter, Number) else "on"
        value = value if on or name == "temperature" or not stage.can_switch(parameter) else "off"
    style = "reverse" if chosen and ui.focus is ui.panes.sampler else "bold" if on else ""
    text = f"{'>' if chosen else ' '}{label} {value.rjust(22 - len(label))}"
    return [(text, style), (f" {_help(ui, name)}" if with_help else "", "faint")]
