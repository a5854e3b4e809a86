"""Many walks from the cursor: a menu of the jobs that have a title, each with its form and its table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tokenwalk.engine.counting.spending import IN_FLIGHT
from tokenwalk.engine.counting.trials import Trial
from tokenwalk.engine.jobs import find_jobs
from tokenwalk.engine.jobs.odds.job import WALKS
from tokenwalk.engine.jobs.odds.result import Odds
from tokenwalk.engine.options.checks import CheckOptions
from tokenwalk.engine.options.prompt import PromptOptions
from tokenwalk.engine.options.sampler import WalkOptions
from tokenwalk.engine.results.report import Cell, Line, Section, Table
from tokenwalk.engine.results.result import Branching, Result
from tokenwalk.engine.sampling.grid import variants_of
from tokenwalk.engine.text.numbers import brief, counted
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.planting import Planter, likeliest_tip
from tokenwalk.engine.tree.traffic import WeighedTraffic, counted_traffic
from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.checks import checks_text, set_checks
from tokenwalk.tui.explorer.counts import Counts, as_the_command_has_it, show_weights
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.jobs import Running, case_at
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.explorer.views import FAR, Preview
from tokenwalk.tui.overlays.base import cursor_corner, text_before
from tokenwalk.tui.overlays.form import Form
from tokenwalk.tui.overlays.table import TableView, with_reasons
from tokenwalk.tui.panes.sampler import summary
from tokenwalk.tui.terminal.rows import Box, Row

_OF_THE_TREE = ("check", "max_tokens", "stop")  # the fields whose values the tree keeps


@dataclass
class _Run:
    running: Running
    planter: Planter
    prompt_end: Node
    first_stream: int
    question: object  # what its counts in the tree depend on
    earlier: list[Section]  # of the same streams, before the sampler changed


class Walks(TableView):
    """A negative `index` is in the form: -1 its last field, and before the first the choice of job."""

    place = "side"
    actions = ("less", "more", "off", "edit", "editor", "undo", "redo")
    about = (
        "Many continuations from the cursor. They grow into the tree, and Enter goes to one.\n"
        "count: how often walks pass your check, with a 95% interval in brackets. Where it can, it adds up the exact "
        "chances of the likeliest replies, and counts only the rest. A walk that was cut off or blocked is undecided. "
        "With vary, each setting gets the same seed, and its walks stay out of the tree.\n"
        "best of N: drawn walks, likeliest first, beside the greedy one.\n"
        "search and expand: the model's likeliest continuations. Of the sampler, only a regex or a schema counts.\n"
        "stop takes | between several texts, \\| for a bar and \\n for a line end. After a change of the "
        "sampler, r redraws with the same seed. After e has changed the prompt, r counts again, and the new rate "
        "stands beside the old with a verdict. :case keeps the prompt, check and sampler as a test.\n"
        "On a server that only draws whole replies, each walk is a request, and a chat's start at the prompt's end."
    )

    def __init__(self, scene: Mapping[str, str] = {}) -> None:
        """`scene` is what `scene_view` gave, or whatever a file holds in its place. Its walks are drawn again."""
        jobs = sorted((job for job in find_jobs().values() if job.title), key=lambda job: job.title)
        self._forms = {job.title: Form(job) for job in jobs}
        self._title = ""
        self._runs: dict[str, _Run] = {}
        self._failures_first = False
        self.counts = Counts()
        self._own_tip: Node | None = None  # of the current branch, while a highlighted reply stands in for it
        self._is_due = scene.get("method") in self._forms and scene.get("drawn") == "yes"
        if form := self._forms.get(scene.get("method", "")):
            self._title = scene["method"]
            for name in form.names:
                form.put(name, scene.get(f"field {name}", form.text(name)))

    @property
    def _form(self) -> Form:
        return self._forms[self._title]

    @property
    def _menu_row(self) -> int:
        return -1 - len(self._form.names)

    @property
    def _field(self) -> str | None:
        return self._form.names[self.index] if self._menu_row < self.index < 0 else None

    @property
    def types(self) -> bool:  # type: ignore[override]
        return self._field is not None and self._form.takes_text(self._field)

    def opened(self, ui: Explorer) -> None:
        for title, run in list(self._runs.items()):
            if not any(node.attached for node in run.planter.ends.values() or [run.planter.start]):
                del self._runs[title]  # undone or pruned since
        if _draws_whole_replies(ui):
            self._forms = {title: form for title, form in self._forms.items() if issubclass(form.job, WalkOptions)}
        self._select(ui, self._title or ("count" if ui.tree.checks or ui.turns() else "best of N"))

    async def refresh(self, ui: Explorer) -> None:
        """A scene's walks. A server is not asked until the user presses Enter."""
        is_due, self._is_due = self._is_due, False
        can = ui.session.predictor.model.can if ui.session.predictor else None
        if is_due and can and not (can.costly or can.whole_replies):
            await self._run(ui)
            ui.host.repaint()

    def scene_view(self, ui: Explorer) -> dict[str, str]:
        fields = {f"field {name}": self._form.text(name) for name in self._form.names if name not in _OF_THE_TREE}
        run = self._runs.get(self._title)
        drawn = "yes" if run and run.planter.start is ui.tree.cursor else "no"
        return {"overlay": "walks", "method": self._title, "drawn": drawn} | fields

    async def shown_result(self, ui: Explorer) -> Result | None:
        run = self._runs.get(self._title)
        result: Result | None = run.running.result if run else None
        if isinstance(result, Odds):
            return await ui.runner.run(lambda model: as_the_command_has_it(result, model.vocabulary))
        return result

    def _select(self, ui: Explorer, title: str) -> None:
        self._title = title
        if issubclass(self._form.job, WalkOptions):
            self._form.put("max_tokens", ui.tree.max_tokens)
            self._form.put("stop", ui.tree.stops)
        self._form.put("check", checks_text(ui.tree.checks))
        self.index = self._menu_row
        self._show_run()

    def _show_run(self) -> None:
        run = self._runs.get(self._title)
        self.start = run.planter.start if run else None
        self.show(run.running.result.report() if run and run.running.result else ())
        lines = sorted(self.table.lines, key=lambda line: self._failures_first and line.passes is not False)
        trial = _lone_count(run)
        if run and run.running.whole and trial and (verdict := self.counts.beside_the_old(trial)):
            lines = _with_earlier(lines, run.earlier)
            self.sentences = ([verdict], *self.sentences[1:])
        elif trial and not trial.n:
            self.sentences = ([_known_so_far(trial)],)
        elif run and run.earlier:
            lines = _with_earlier(lines, run.earlier)
            said: list[list[Cell]] = [["was: ", each] for each in run.earlier if type(each) is str]
            self.sentences = (*self.sentences[:1], *said[:1], *self.sentences[1:])
        if trial and (failure := trial.likeliest_failure):  # a reply that no walk drew has its chance for a count
            figure = brief(math.log(failure.chance) if failure.chance else None, "percent")
            lines = [line._replace(cells=[figure, *line.cells[1:]]) if line.cells[0] == 0 else line for line in lines]
        self.table = with_reasons(self.table._replace(lines=lines), trial.outcomes if trial else ())

    def _is_outdated(self, ui: Explorer) -> bool:
        """Whether the current branch has another prompt than the walks had."""
        run, line = self._runs.get(self._title), ui.tree.line
        if run is None or ui.tree.cursor is run.planter.start:
            return False
        return run.prompt_end is not line.at(line.tip.prompt_length)

    def _follow_row(self, ui: Explorer) -> None:
        """Make the highlighted reply the Tree's spine, for as long as this view is open."""
        tree, node = ui.tree, self.highlighted(ui)
        if node and node.attached and self.start is tree.cursor:
            self._own_tip = self._own_tip or tree.line.tip
            tree.move(node)
            tree.move(self.start)

    def _leave_row(self, ui: Explorer) -> None:
        tree, tip, self._own_tip = ui.tree, self._own_tip, None
        if tip and tip.attached and self.start is tree.cursor:
            tree.move(tip)
            tree.move(self.start)

    def closed(self, ui: Explorer) -> None:
        self._leave_row(ui)

    def rows_wanted(self, ui: Explorer, width: int) -> int:
        return FAR if self._title in self._runs else 2 + len(self._form.names) + _draws_whole_replies(ui)

    def move(self, ui: Explorer, rows: int) -> None:
        self.index = max(min(self.index + rows, self.count(ui) - 1), self._menu_row)
        if self._field:
            self._form.enter(self._field)
        self._follow_row(ui)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        run = self._runs.get(self._title)
        head = self._form_rows(ui, width) if self.index < 0 or height >= 20 else []
        if head and run:
            head.append([("╌" * width, "faint")])
        corner = cursor_corner(ui)
        if run and run.planter.start is not ui.tree.cursor:
            corner = [(f"earlier, after {text_before(ui, run.planter.start, 30)}", "warning")]
        stopped = [("stopped early", "warning")] if run and not run.running.whole and not ui.job else []
        return Box(f"Walks: {self._title}", self.body(ui, head, width, height), corner, stopped)

    def _form_rows(self, ui: Explorer, width: int) -> list[Row]:
        menu: Row = [("> " if self.index == self._menu_row else "  ", ""), ("method  ", "faint")]
        menu += [(f"[{title}]", "reverse") if title == self._title else (f" {title} ", "") for title in self._forms]
        sampler = (
            [("  sampler  ", "faint"), *summary(ui, width - 11)] if issubclass(self._form.job, WalkOptions) else []
        )
        if not _draws_whole_replies(ui):
            return [menu, *self._form.rows(self._field, width), sampler]
        stages = ", ".join(map(ui.tree.sampler.describe, ui.tree.sampler.active))  # no list of candidates cuts these
        sampler = [("  sampler  ", "faint"), (stages or "no stage of ours", "")]
        return [menu, *self._form.rows(self._field, width), sampler, [("  " + self._cost(ui), "warning")]]

    def _cost(self, ui: Explorer) -> str:
        """How many requests a run would send to a server that draws whole replies."""
        try:
            keywords = self._form.keywords()
            variants = variants_of(keywords.get("vary", ()), ui.tree.sampler, lambda *_: None, ())
        except InputError:
            return ""
        walks = (keywords.get("n") or self._form.job.flags()["n"].default or WALKS) * len(variants)
        return f"A run sends {counted(walks, 'request')}, up to {IN_FLIGHT} at a time."

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        run = self._runs.get(self._title)
        again = [("r", "redraw")] if run and run.planter.ends and not self.types else []
        if self._is_outdated(ui) and not self.types:
            again = [("r", "run on the new prompt")]
        if self.index < 0:
            return [("enter", "run"), ("tab", "method"), ("down", "settings"), *again, ("escape", "back")]
        if self.line and self.line.sampler:
            return [("enter", "adopt its settings"), ("up", "settings"), ("tab", "method")]
        judged = any(line.passes is not None for line in self.table.lines)
        order = [("t", "commonest first" if self._failures_first else "failures first")] if judged else []
        further = [(ui.keymap.key("edit"), "edit"), (ui.keymap.key("case"), "keep")] if judged else [("up", "settings")]
        if self._is_outdated(ui):
            return [*again, ("enter", "go there"), *order]
        return [("enter", "go there"), *further, *order, *again, (ui.keymap.key("export"), "export")]

    def preview(self, ui: Explorer) -> Preview | None:
        return None if self._is_outdated(ui) else super().preview(ui)

    def advice(self, ui: Explorer) -> str:
        fails = self.line is not None and self.line.passes is False and self.highlighted(ui)
        can_blame = fails and not _draws_whole_replies(ui)
        if can_blame and (node := self.highlighted(ui)) and not node.walks:
            return f"The likeliest failure, which no walk drew. {ui.keymap.name('blame')} finds where it goes wrong."
        return f"{ui.keymap.name('blame')} finds the token at which this walk went wrong." if can_blame else ""

    def paste(self, ui: Explorer, text: str) -> None:
        if self._field:
            self._form.paste(self._field, text)

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        if y >= self._first_row:
            return super().click(ui, x, y)
        has_form = self.index < 0 or self._first_row > len(self._form.names) + 3
        if y <= len(self._form.names):
            self.move(ui, self._menu_row + (y if has_form else 0) - self.index)
        return Key("tab") if has_form and y == 0 else None

    async def key(self, ui: Explorer, key: Key) -> None:
        if self._field and self._form.edit(self._field, key):
            return
        if key.name in ("tab", "shift+tab") or (key.name in ("left", "right") and self.index == self._menu_row):
            titles, step = list(self._forms), -1 if key.name in ("left", "shift+tab") else 1
            self._select(ui, titles[(titles.index(self._title) + step) % len(titles)])
        elif key.name == "enter" and self.index < 0:
            await self._run(ui)
        elif key.name == "r" and self._is_outdated(ui):
            assert self.start
            offset, line = self.start.depth - self.start.prompt_length, ui.tree.line
            ui.tree.move(line.at(min(line.tip.prompt_length + offset, len(line))))
            await self._run(ui)
        elif (action := ui.keymap.action(key.name)) and action.id in ("edit", "export"):  # the footer lists them
            await ui.perform(action)
        elif key.name == "r":
            if (
                (last := self._runs.get(self._title)) is None
                or not last.planter.ends
                or not last.planter.start.attached
            ):
                raise InputError("Draw some walks first; then change the sampler, and r draws them again.")
            await self._run(ui, last)
        elif key.name == "t":
            self._failures_first, self.index = not self._failures_first, min(self.index, 0)
            self._show_run()
        else:
            await super().key(ui, key)

    async def _run(self, ui: Explorer, again: _Run | None = None) -> None:
        tree, kind, keywords = ui.tree, self._form.job, self._form.keywords()
        self._leave_row(ui)
        tree.begin(self._title)
        await self._keep_in_tree(ui, keywords)
        if again:
            again.planter.uncount()
            tree.move(again.planter.start)
        elif _is_about_whole_replies(ui, keywords):
            tree.move(
                tree.line.at(tree.line.tip.prompt_length if _is_in_a_chats_prompt(ui) else tree.cursor.prompt_length)
            )
        tree.move(start := ui.start(grow=True))
        first_stream, was_tip = again.first_stream if again else start.draws, _is_open_ended(ui, start)
        case, last = case_at(ui, start, first_stream), self._runs.get(self._title)
        counted = last.question if last else None
        question = counted if keywords.get("vary") else (case.sampler, tree.max_tokens, case.stops)
        if issubclass(kind, CheckOptions) and (again or (question != counted and (counted or tree.checks))):
            tree.forget_walks(start)  # or the Tree would mix two counts
        if issubclass(kind, CheckOptions):
            ui.notes.traffic_of = counted_traffic
        if issubclass(kind, WalkOptions) and not keywords.get("vary"):
            ui.notes.counted_with = tree.sampler
        job, planter = kind.of(**keywords), Planter(tree, start, tree.sampler)
        if isinstance(job, PromptOptions) and not isinstance(job, WalkOptions):  # the tree's length is for walks
            case = job.settled(replace(case, max_tokens=None), {}, ui.say)

        def show() -> None:
            if trial := _lone_count(self._runs.get(self._title)):
                ui.notes.traffic_of = WeighedTraffic(start, trial._splits or {})
            self._show_run()

        running = Running(job, planter, on_result=show, subject=case)
        before = _lone_count(again)
        earlier = list(again.running.result.report()) if again and (before is None or before.n) else []
        self._runs[self._title] = _Run(
            running, planter, tree.line.at(start.prompt_length), first_stream, question, earlier
        )
        was, self.index = self.index, 0
        try:
            await running.until_a_key(ui)
        finally:
            if (predictor := ui.session.predictor) and _draws_whole_replies(ui):  # the replies have brought candidates
                predictor.forget()
                ui.here.candidates = None
                ui.notes.forks.clear()
            if running.result is None:
                del self._runs[self._title]
                self.index = min(was, -1)
            self._show_run()
        if trial := _lone_count(self._runs.get(self._title)):
            show_weights(ui, start, trial)
            if running.whole:
                self.counts.add(trial)
        for branch in running.result.searched() if isinstance(running.result, Branching) else ():
            planter.plant(branch)
        if was_tip:
            tree.move(likeliest_tip(start))
            tree.move(start)
        self._follow_row(ui)

    async def _keep_in_tree(self, ui: Explorer, keywords: dict[str, Any]) -> None:
        """The length, the stops and the checks of walks belong to the tree, where blame finds them too."""
        tree = ui.tree
        if "check" in self._form.names:
            await set_checks(ui, self._form.text("check"))
            self._form.put("check", checks_text(tree.checks))
        if issubclass(self._form.job, WalkOptions):
            tree.set(tree, "max_tokens", keywords.pop("max_tokens", None) or None)
            tree.set(tree, "stops", tuple(keywords.pop("stop", ())))


def _lone_count(run: _Run | None) -> Trial | None:
    """The run's trial, if it counted walks under one sampler and a check."""
    result = run.running.result if run else None
    return (
        result.results[0].trials[0]
        if isinstance(result, Odds) and len(result.results) == 1 and result.results[0].rate
        else None
    )


def _known_so_far(trial: Trial) -> str:
    """What the weighing has proved, before any walk has ended."""
    if trial.at_least is None or trial.at_most is None or (trial.at_least, trial.at_most) == (0, 1):
        return "No walk has ended yet, so there is no rate."
    least, most = math.floor(100 * trial.at_least), math.ceil(100 * trial.at_most)
    return f"No walk has ended yet. Weighed so far: between {least}% and {most}% pass."


def _is_open_ended(ui: Explorer, start: Node) -> bool:
    """Whether nothing follows the node, or only a reply that an edit has carried over from another prompt."""
    return start.next is None or ui.tree.line.tip.origin == "carried"


def _is_in_a_chats_prompt(ui: Explorer) -> bool:
    """Whether the cursor is in a turn that the model does not write."""
    depth, replies = ui.tree.cursor.depth, [turn for turn in ui.turns() if turn.role == "assistant"]
    return bool(replies) and not any(turn.after <= depth <= turn.through + 1 for turn in replies)


def _draws_whole_replies(ui: Explorer) -> bool:
    return ui.session.predictor is not None and ui.session.predictor.model.can.whole_replies


def _is_about_whole_replies(ui: Explorer, keywords: dict[str, Any]) -> bool:
    """Whether the walks start where the prompt ends, wherever the cursor is."""
    tree, is_served_chat = ui.tree, _draws_whole_replies(ui) and bool(ui.turns())
    is_after_the_reply, compares = tree.cursor.token in tree.ends, bool(keywords.get("vary") and tree.checks)
    return is_after_the_reply or compares or is_served_chat or _is_in_a_chats_prompt(ui)


def _with_earlier(lines: list[Line], earlier: list[Section]) -> list[Line]:
    """Put under each walk the one that its stream drew before."""
    before = {line.stream: line for each in earlier if isinstance(each, Table) for line in each.lines}
    both = []
    for line in lines:
        both.append(line)
        if line.stream is not None and (old := before.get(line.stream)):
            both.append(old._replace(cells=[" was", *old.cells[1:]]))
    return both
