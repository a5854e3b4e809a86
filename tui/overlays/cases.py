"""A table of cases, worst first, and one case's walks over its tree."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from tokenwalk.engine.cases.edits import carry_edit, wording_in
from tokenwalk.engine.counting.keeper import MemoryKeeper
from tokenwalk.engine.counting.spending import MAX_REQUESTS
from tokenwalk.engine.counting.trials import Counted, Trial
from tokenwalk.engine.jobs.odds.experiment import Experiment, VariantCases
from tokenwalk.engine.jobs.odds.job import OddsJob
from tokenwalk.engine.jobs.odds.result import Odds
from tokenwalk.engine.results.report import Cell, Line, Section, Table
from tokenwalk.engine.sampling.grid import Variant
from tokenwalk.engine.text.numbers import counted
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.tui.explorer.cases import OpenCase, open_case
from tokenwalk.tui.explorer.checks import checks_text
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.jobs import Running
from tokenwalk.tui.explorer.runs import RunFile
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.explorer.views import FAR, Preview
from tokenwalk.tui.overlays.table import TableView, with_reasons
from tokenwalk.tui.terminal.rows import Box, Row, prose, tail, wrapped

_RERUN = "r"


class Cases(TableView):
    """It shows a saved run, or fills up from one that is drawn while this view is open."""

    about = (
        "Every case, worst first: its rate of passing, and why it most often fails. "
        "The brackets hold a 95% interval. The run goes on while this list is open.\n"
        "Enter opens a case as a tree, which is saved only if you change it. Edit its system turn there, and r runs "
        "all cases with that wording beside the old, on the same noise. Columns A and B then hold the two "
        "rates. Better or worse is said only where luck cannot explain the change.\n"
        "Each run is saved beside the trees, and O writes it where you like. Either file can be a baseline."
    )

    def __init__(
        self, name: str, source: Experiment | Odds, keep: int | None = None, max_requests: int = MAX_REQUESTS
    ) -> None:
        """`keep` is the rule for a text longer than the context, as the command line gave it."""
        self._name, self._keep, self._max_requests = name, keep, max_requests
        self._file: RunFile | None = None  # of the run that is drawn here
        self._work = source if isinstance(source, Experiment) else None  # None once nothing is left to draw
        self._is_recorded = self._work is None
        self._arms = self._work.arms if self._work else []
        self._keeper = self._work.keeper if self._work else MemoryKeeper()  # so that no walk is drawn twice
        self._seed, self._n = source.seed, source.n
        self._drawing: asyncio.Task[None] | None = None
        self._fault = ""
        self._warned = set[str]()
        self.result: Odds | None = None
        self.case: OpenCase | None = None  # the one last opened
        self._arm = VariantCases(())  # and its variant
        self._tried: str | None = None  # and its new wording that was last run
        if isinstance(source, Odds):
            self._take(source)

    def start_in(self, ui: Explorer) -> None:
        """Make this the view that the app starts with, and that Esc leads back to."""
        ui.home = self
        ui.session.starting = not self._is_recorded  # a saved run can be read although its model does not load
        ui.open(self)

    def _take(self, result: Odds) -> None:
        """Show the result. Once the highlight has been moved, it stays with its case as the rows change places."""
        highlighted = self.line.case if self.line and self.index else None
        self.result = result
        sections = list(replace(result, partial=False).report())  # the frame shows the progress
        self.show([*_legend(result, sections), *sections])
        self.index = next((at for at, line in enumerate(self.table.lines) if line.case == highlighted), 0)

    async def refresh(self, ui: Explorer) -> None:
        """Unlike other idle work, the run outlasts a key: it would lose the cases that are half drawn."""
        if self._work and (self._drawing is None or self._drawing.done()):
            self._drawing = asyncio.create_task(self._draw_cases(ui, self._work))
        if self._drawing and not self._drawing.done():
            await asyncio.shield(self._drawing)

    def closed(self, ui: Explorer) -> None:
        self._pause()

    def leaving(self, ui: Explorer) -> None:
        self._save()

    async def shown_result(self, ui: Explorer) -> Odds | None:
        return self.result

    def _save(self) -> None:
        if self._file:
            self._file.save()

    def _pause(self) -> None:
        """Leave the model to other work. The next `refresh` goes on with the cases that are left."""
        if self._drawing:
            self._drawing.cancel()
            self._drawing = None

    async def _draw_cases(self, ui: Explorer, work: Experiment) -> None:
        running = Running(
            OddsJob(max_requests=self._max_requests),
            subject=work,
            as_command=True,
            keep=self._keep,
            warned=self._warned,
        )
        file = self._file = self._file or RunFile(self._name, ui.session.document)

        def take() -> None:
            self._take(running.result)
            file.take(running.result)

        running.on_result = take
        self._fault = ""
        try:
            await running.to_the_end(ui)
            self._work = None
            await asyncio.to_thread(self._save)
        except TokenwalkError as error:
            self._fault = str(error)
            await asyncio.to_thread(self._save)
        finally:
            ui.activity = "" if ui.job is None else ui.activity
        ui.host.repaint()

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        trouble = self._fault or (str(ui.session.failure) if self._work and ui.session.failure else "")
        head = wrapped(trouble, width, "warning")[:3] if trouble else []
        recorded = f"recorded on {tail(self.result.model, width // 3)}, " if self._is_recorded and self.result else ""
        title, corner = f"Cases: {tail(self._name, width // 4)}", [(f"{recorded}seed {self._seed}", "faint")]
        return Box(title, self.body(ui, head, width, height), corner, [] if trouble else self._progress(ui))

    def _progress(self, ui: Explorer) -> Row:
        if self._work is None:
            return [(f"saved as {self._file.path.name}", "faint")] if self._file and self._file.path else []
        if ui.session.loading:
            what, done, total, _ = ui.runner.progress or ("Loading the model", 0, 0, False)
            return [(f"{what}: {done / total:.0%}" if total else what, "accent")]
        done = min(len(each.cases) for each in self.result.results) if self.result else 0
        finished = f"{done:,} of {counted(len(self._work.arms[0].cases), 'case')}"
        return [(" · ".join(filter(None, [finished, "" if ui.job else ui.activity])), "accent")]

    def advice(self, ui: Explorer) -> str:
        """The highlighted case's question."""
        case = self.trials_of(self.line.case)[0][1]._case if self.line else None
        if case is None:
            return ""
        turns = case.prompt.messages.messages if case.prompt.messages else ()
        asked = case.prompt.text or next((turn["content"] for turn in turns[::-1] if turn["role"] == "user"), "")
        return tail(prose(asked[-400:].encode(errors="replace")).replace("\n", " "), 76)

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("enter", "open the case"), *self.rerun_key(ui)]

    def rerun_key(self, ui: Explorer) -> list[tuple[str, str]]:
        return [(_RERUN, "run all cases with it")] if self._new_wording(ui) not in (None, self._tried) else []

    async def key(self, ui: Explorer, key: Key) -> None:
        await (self.rerun(ui) if key.name == _RERUN else super().key(ui, key))
        if self not in ui.overlays:
            ui.say(f"{ui.keymap.name('dismiss')} goes back to the cases, and {ui.keymap.name('quit')} quits.")

    def trials_of(self, id: str | None) -> list[tuple[Counted, Trial]]:
        """Each variant that has the case, with its trial of that case."""
        variants = self.result.results if self.result else ()
        return [(variant, case) for variant in variants for case in variant.cases if case.id == id]

    async def choose(self, ui: Explorer) -> None:
        """Open the variant whose failure the row shows: the one with the lowest rate."""
        assert self.line
        await self.open(
            ui, *min(self.trials_of(self.line.case), key=lambda each: each[1].rate.estimate if each[1].rate else 0)
        )

    async def open(self, ui: Explorer, variant: Counted, trial: Trial) -> None:
        self._pause()
        last = self.case
        if not (last and last.trial.streams is trial.streams and last.is_open(ui)):
            self.case, self._tried = await open_case(ui, trial, self._keep), None
        # A saved run's cases are drawn again for a new wording, so that nothing else sets the two apart.
        recorded = (replace(each._case, id=each.id) for each in variant.cases if each._case)
        self._arm = next(
            (arm for arm in self._arms if arm.variant.label == variant.label), VariantCases(list(recorded))
        )
        assert self.case
        self._come_back(ui)
        ui.open(Replies(self, variant, self.case))

    def _come_back(self, ui: Explorer) -> None:
        ui.close_views()
        ui.open(self)

    def _new_wording(self, ui: Explorer) -> str | None:
        """The wording of the current branch, if it is no longer the open case's."""
        if not (self.case and self.case.is_open(ui) and ui.session.predictor):
            return None
        line = ui.tree.line
        wording = wording_in(ui.vocabulary, line.ids[: line.tip.prompt_length])
        return None if wording == self.case.wording else wording

    async def rerun(self, ui: Explorer) -> None:
        new, opened = self._new_wording(ui), self.case
        if new is None or opened is None or opened.trial._case is None:
            raise InputError(f"Open a case and change its system turn with {ui.keymap.name('edit')}; then press r.")
        if new == self._tried:
            self._come_back(ui)
            return
        self._pause()
        await asyncio.to_thread(self._save)
        old, edited = self._arm, opened.trial._case.prompt
        cases = await ui.runner.run(lambda model: carry_edit(model.vocabulary, old.cases, edited, new))
        same = {case.id for case, was in zip(cases, old.cases, strict=True) if case == was}
        self._arms = [VariantCases(old.cases, Variant("old wording")), VariantCases(cases, Variant("new wording"))]
        self._work, self._is_recorded = Experiment(self._arms, self._n, self._seed, keeper=self._keeper), False
        self.result, self.index, self._tried, self._file = None, 0, new, None
        self.show(())
        self._come_back(ui)
        ui.say(f"The edit changes {len(cases) - len(same):,} of {counted(len(cases), 'case')}.")


def _legend(result: Odds, sections: list[Section]) -> Iterator[Section]:
    """What the columns A, B and so on stand for, from the report's table of variants."""
    for table in [each for each in sections if isinstance(each, Table)][1:]:
        for line, variant in zip(table.lines, result.results, strict=True):
            is_behind = len(variant.cases) < len(result.results[0].cases)
            so_far = f" in only {counted(len(variant.cases), 'case')}" if is_behind else ""
            yield [f"{line.cells[0]!s}: {line.cells[1]!s}{so_far}"]


class Replies(TableView):
    """The walks that a case's row counted, failures first."""

    place = "side"
    actions = ("editor", "undo", "redo")
    about = (
        "The walks that were counted for this case, failures first. The tree has them, with the case's check and "
        "settings, and new draws in it use the case's noise.\n"
        "They are drawn again when a case is opened. If this model gives other texts than a saved run has, the list "
        "still shows the recorded ones, and the tree holds both."
    )

    def __init__(self, cases: Cases, variant: Counted, case: OpenCase) -> None:
        self._cases, self._variant, self._case, self.start = cases, variant, case, case.start
        trial = case.trial
        outcomes = sorted(trial.outcomes, key=lambda each: (False, None, True).index(each.matches))
        checked = trial.rate is not None
        lines: list[Line] = [
            each.line(checked=checked)._replace(tokens=case.tokens.get(each.text)) for each in outcomes
        ]
        notes: list[list[Cell]] = []
        if trial.rate and trial._case:
            notes.append([f"rate: {trial.rate}; check: {checks_text(trial._case.checks)}"])
        notes += [reason.cells(trial.n) for reason in (trial.reasons or ())[:2]]
        self.show([*notes, with_reasons(Table((">walks", "check" if checked else "", "text"), lines), outcomes)])

    def rows_wanted(self, ui: Explorer, width: int) -> int:
        return FAR if self._case.caveat else len(self.table.lines) + 3 + len(self.sentences)

    async def shown_result(self, ui: Explorer) -> Odds | None:
        return self._cases.result

    def preview(self, ui: Explorer) -> Preview | None:
        return super().preview(ui) if self.start and self.start in ui.tree.line else None

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        case = self._case
        head = wrapped(case.caveat, width, "warning")[: max(height // 2, 1)] if case.caveat else []
        corner = [(tail(self._variant.label, width // 2), "faint")] if self._variant.label else []
        return Box(f"Case {case.trial.id:.30}", self.body(ui, head, width, height), corner)

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        other = [("tab", "next variant")] if len(self._cases.trials_of(self._case.trial.id)) > 1 else []
        if self.start is None:
            return [
                ("enter", "open its tree") if ui.session.predictor else (ui.keymap.key("retry"), "load its model"),
                *other,
            ]
        blame = [(ui.keymap.key("blame"), "blame")] if self._case.trial.rate else []
        change = self._cases.rerun_key(ui) or [(ui.keymap.key("edit"), "edit")]
        return [*blame, *change, *other, ("enter", "go there")]

    async def key(self, ui: Explorer, key: Key) -> None:
        trials, action = self._cases.trials_of(self._case.trial.id), ui.keymap.action(key.name)
        offered = ("retry", *["blame"] * bool(self.highlighted(ui)), *["edit"] * bool(self.start))
        if key.name == _RERUN:
            await self._cases.rerun(ui)
        elif key.name == "tab" and len(trials) > 1:
            labels = [variant.label for variant, _ in trials]
            await self._cases.open(ui, *trials[(labels.index(self._variant.label) + 1) % len(trials)])
        elif key.name == "enter" and self.start is None:
            await self._cases.open(ui, self._variant, self._case.trial)
        elif action and action.id in offered:
            await ui.perform(action)
        else:
            await super().key(ui, key)
