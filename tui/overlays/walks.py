"""Many walks from the cursor: a few settings, and one table of results for every method."""

from tokenwalk.engine import limits
from tokenwalk.engine.analysis.walks import merit
from tokenwalk.engine.limits import Range
from tokenwalk.engine.text.numbers import show
from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer import probes
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.probes import Report, Result
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Listing, cursor_corner, text_before
from tokenwalk.tui.overlays.field import Field
from tokenwalk.tui.panes.sampler import summary
from tokenwalk.tui.terminal.rows import Box, Row, prose

_SETTINGS: dict[str, tuple[str, Range | None, str]] = {  # the first value, what is allowed (None: text), and help
    "walks": ("8", limits.WALKS, "how many to draw with the sampler"),
    "tokens": ("12", limits.SEARCH_LENGTH, "the length of each"),
    "stop": ("", None, "text that ends a walk; | between several, \\n for a newline"),
    "results": ("5", limits.WALKS, "how many to find"),
    "beams": ("5", limits.BEAMS, "how many are kept at each step"),
    "length": ("4", limits.SEARCH_LENGTH, "tokens; each one more takes far longer to prove"),
    "budget": (str(limits.DEFAULT_BUDGET), limits.BUDGET, "the most nodes to explore"),
    "depth": ("3", Range(1, 1000, whole=True), "how many tokens on"),
    "width": ("3", Range(1, 1000, whole=True), "how many of the likeliest tokens after each"),
}
_METHODS = {
    "best of N": ("walks", "tokens", "stop"),
    "beam search": ("results", "tokens", "beams"),
    "exact search": ("results", "length", "budget"),
    "expand": ("depth", "width"),
}


class Walks(Listing):
    """A negative `index` is in the settings: -1 the last of them, and before the first the choice of method."""

    def __init__(self) -> None:
        self._method = "best of N"
        self._fields = {name: Field(first) for name, (first, _, _) in _SETTINGS.items()}
        self._fresh = True  # whether a typed digit replaces the number
        self._reports: dict[str, Report] = {}  # by method
        self._by_mean = False
        self.index = self._method_row

    @property
    def _report(self) -> Report | None:
        return self._reports.get(self._method)

    @property
    def _method_row(self) -> int:
        return -1 - len(_METHODS[self._method])

    @property
    def _setting(self) -> str | None:
        return _METHODS[self._method][self.index] if self._method_row < self.index < 0 else None

    def opened(self, ui: Explorer) -> None:
        for method, report in list(self._reports.items()):
            if not any(result.node.attached for result in report.results):  # undone or pruned since
                del self._reports[method]
        self.index = self._method_row

    def _table(self) -> list[tuple[str, Result]]:
        report = self._report
        if report is None:
            return []
        earlier = {result.name: result for result in report.earlier.results} if report.earlier else {}
        results = [*report.results, *([report.greedy] if report.greedy else [])]
        table, place = [], 0
        for result in sorted(results, key=lambda result: -merit(result.total, mean=self._by_mean)):
            place += not result.name
            table.append((result.name or str(place), result))
            if result.name in earlier:
                table.append((" was", earlier[result.name]))
        return table

    def count(self, ui: Explorer) -> int:
        return len(self._table())

    def move(self, ui: Explorer, rows: int) -> None:
        self.index, self._fresh = max(min(self.index + rows, self.count(ui) - 1), self._method_row), True

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        methods: Row = [("> " if self.index == self._method_row else "  ", ""), ("method   ", "faint")]
        for name in _METHODS:
            methods.append((f"[{name}]", "reverse") if name == self._method else (f" {name} ", ""))
        head = [methods]
        for name in _METHODS[self._method]:
            field, chosen = self._fields[name], name == self._setting
            value = field.line(20) if chosen else [(field.text + " ", "")]
            gap = " " * max(6 - len(field.text), 1)
            head.append(
                [("> " if chosen else "  ", ""), (name.ljust(9), "faint"), *value, (gap + _SETTINGS[name][2], "faint")]
            )
        head.append([("  sampler  ", "faint"), *summary(ui, width - 11)] if self._method == "best of N" else [])
        table, report = self._table(), self._report
        size = 0 if ui.notation == "logprob" else 14 if ui.notation == "1 in N" else 11
        if report:
            was = f" (was: {report.earlier.summary})" if report.earlier else ""
            head.append([("╌" * width, "faint")])
            if report.start is not ui.tree.cursor:
                head.append([(f"Earlier, after {text_before(ui, report.start, width - 16)}", "faint")])
            heading = f"  {'':6}{'logprob':>8}{'mean':>7}{'model'.rjust(size) * bool(size)}  text"
            head += [[(report.summary, "bold"), (was, "faint")], [(heading, "faint")]]

        def row(index: int) -> Row:
            name, result = table[index]
            style = "faint" if name == " was" else ""
            figures = f"{show(result.logprob, 'logprob'):>8}{show(result.total.mean, 'logprob'):>7}"
            text = prose(ui.vocabulary.spell(result.tokens[:width])) + ("" if result.finished else "…")
            chance = ui.show(result.logprob).rjust(size) * bool(size)
            return [(name.ljust(6), style or "accent"), (f"{figures}{chance} {text}", style)]

        corner = cursor_corner(ui)
        foot = [(f"best {'mean' if self._by_mean else 'sum'} first", "faint")] if table else []
        return Box("Walks", self.listed(ui, head, row, width, height), corner, foot)

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        again = [("r", "same streams again")] if self._report and self._report.sampler else []
        if self.index < 0:
            return [("enter", "run"), ("tab", "method"), ("down", "settings"), *again, ("escape", "close")]
        return [("enter", "go there"), ("t", "sum or mean"), ("tab", "method"), *again, ("q", "close")]

    def advice(self, ui: Explorer) -> str:
        if self._method == "best of N":
            return f"{ui.keymap.name('less')} and {ui.keymap.name('more')} adjust the underlined control here too."
        return "The model's own logprob counts here; the sampler plays no part."

    def paste(self, ui: Explorer, text: str) -> None:
        if self._setting:
            self._fields[self._setting].insert(text)

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        if y > len(_METHODS[self._method]):
            return super().click(ui, x, y) if y >= self._first_row else None
        self.index, self._fresh = self._method_row + y, True
        return None if y else Key("tab")

    async def key(self, ui: Explorer, key: Key) -> None:
        setting, action = self._setting, ui.keymap.action(key.name)
        if setting and (_SETTINGS[setting][1] is None or key.name.isdigit() or key.name in ("backspace", "ctrl+u")):
            if self._fresh and _SETTINGS[setting][1] and key.name.isdigit():
                self._fields[setting] = Field()
            if self._fields[setting].edit(key):
                self._fresh = False
                return
        if key.name in ("tab", "shift+tab") or (key.name in ("left", "right") and self.index == self._method_row):
            names = list(_METHODS)
            step = -1 if key.name in ("left", "shift+tab") else 1
            self._method = names[(names.index(self._method) + step) % len(names)]
            self.index = self._method_row
        elif key.name == "enter" and self.index < 0:
            await self._run(ui)
        elif key.name == "r":
            await self._rerun(ui)
        elif key.name == "t":
            self._by_mean = not self._by_mean
        elif action and action.id in ("less", "more", "off"):
            await ui.perform(action)
        else:
            await super().key(ui, key)

    async def choose(self, ui: Explorer) -> None:
        node = self._table()[self.index][1].node
        if not node.attached:
            raise InputError("That walk is no longer in the tree.")
        self.go_to(ui, node)

    def _number(self, name: str) -> int:
        allowed = _SETTINGS[name][1]
        assert allowed
        return int(allowed.parse(self._fields[name].text, name))

    async def _run(self, ui: Explorer) -> None:
        numbers = [self._number(name) for name in _METHODS[self._method] if name != "stop"]
        ui.tree.begin(self._method)
        ui.tree.move(ui.start(grow=True))
        report = Report(ui.tree.cursor)
        self._reports[self._method] = report
        if self._method == "best of N":
            report.sampler, report.length = ui.tree.sampler, numbers[1]
            report.streams = range(report.start.draws, report.start.draws + numbers[0])
            report.stops = tuple(filter(None, self._fields["stop"].text.replace("\\n", "\n").split("|")))
            await probes.best_of(ui, report)
        elif self._method == "expand":
            await probes.expand(ui, report, *numbers)
        else:
            limit = {_METHODS[self._method][2]: numbers[2]}
            await probes.find_best(ui, report, numbers[1], numbers[0], **limit)
        self.index = 0 if self._table() else self.index

    async def _rerun(self, ui: Explorer) -> None:
        old = self._report
        if old is None or old.sampler is None or not old.start.attached:
            raise InputError("Draw some walks first; then change the sampler and run their streams again.")
        ui.tree.begin("best of N")
        report = Report(old.start, [], old.greedy, "", ui.tree.sampler, old.streams, old.length, old.stops)
        report.earlier, old.earlier = old, None
        self._reports[self._method] = report
        await probes.best_of(ui, report)
        self.index = 0 if self._table() else self.index
