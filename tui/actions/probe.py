"""Actions that put a question to the model. Each imports its own view, so that the app starts without the jobs."""

from tokenwalk.engine.sampling.candidates import matching
from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.checks import CHECK_HELP, set_checks
from tokenwalk.tui.explorer.state import Action, Explorer, Filter
from tokenwalk.tui.overlays.entry import LineEntry
from tokenwalk.tui.panes.span import selected


def filter_vocabulary(ui: Explorer) -> None:
    def change(query: str) -> None:
        ui.here.filter = Filter(f'matching "{query}"', matching(ui.vocabulary.pieces, query)) if query else None
        ui.here.highlight = 0

    ui.focus = ui.panes.candidates
    advice = "Text or an id; #640 is that id alone. A leading space counts."
    ui.open(
        LineEntry("Filter the vocabulary", lambda _: None, change=change, steers=ui.panes.candidates, advice=advice)
    )


def walks(ui: Explorer) -> None:
    from tokenwalk.tui.overlays.walks import Walks

    ui.reopen(Walks)


def rank(ui: Explorer) -> None:
    from tokenwalk.tui.overlays.phrases import Phrases

    ui.reopen(Phrases)


def pin(ui: Explorer) -> None:
    ui.notes.pinned = None if ui.notes.pinned is ui.tree.cursor else ui.tree.cursor
    key = ui.keymap.name("compare")
    ui.say(f"Pinned. Go to another place, and {key} compares the two." if ui.notes.pinned else "Unpinned.")


def compare(ui: Explorer) -> None:
    from tokenwalk.tui.overlays.compare import Compare

    if ui.notes.pinned and not ui.notes.pinned.attached:
        ui.notes.pinned = None
        raise InputError(f"The pinned place is no longer in the tree; {ui.keymap.name('pin')} pins another.")
    ui.open(view := Compare())
    if ui.notes.pinned in (None, ui.tree.cursor):
        view.ask_for_model(ui)


async def blame_reply(ui: Explorer) -> None:
    from tokenwalk.tui.overlays.blame import blame

    async def submit(check: str) -> None:
        await set_checks(ui, check)
        if not ui.tree.checks:
            raise InputError(f"Type {CHECK_HELP}.")
        ui.close(entry)
        await blame_reply(ui)

    if ui.tree.checks:
        await blame(ui)
    else:
        ui.open(entry := LineEntry("What must a reply pass?", submit, advice=f"Type {CHECK_HELP}."))


async def why(ui: Explorer) -> None:
    """Explain an open view's row, the selected span, the highlighted candidate, or else the token before the cursor."""
    from tokenwalk.tui.overlays.blame import BlameView
    from tokenwalk.tui.overlays.table import TableView
    from tokenwalk.tui.overlays.why import WhyQuestion, explain

    line, depth, view = ui.tree.line, ui.tree.cursor.depth, ui.overlays[-1] if ui.overlays else None
    after, through = (not view and selected(ui)) or (depth, depth)
    if isinstance(view, TableView) and view.start and view.start in line:
        after = view.start.depth
    if isinstance(view, BlameView):
        question = view.question(ui)
    elif after == through and not view and ui.focus is ui.panes.candidates:
        if (token := ui.highlighted(await ui.await_candidates())) is None:
            raise InputError("No candidate is highlighted.")
        question = WhyQuestion(ui.tree.cursor, (token,))
    else:
        after = max(min(after, through - 1), 0)
        question = WhyQuestion(line.at(after), tuple(line.ids[after:through]))
    if not question.node.parent:
        raise InputError("No text comes before this, so there is nothing to delete.")
    await explain(ui, question)


def select(ui: Explorer) -> None:
    ui.notes.anchor = None if ui.notes.anchor else ui.tree.cursor


ACTIONS = (
    Action(
        "walks",
        "w",
        "many walks: count how many pass, compare settings, search, expand",
        walks,
        "model",
        opens=True,
    ),
    Action(
        "blame",
        "W",
        "find the token at which the reply came to pass or fail the check",
        blame_reply,
        "model",
        opens=True,
    ),
    Action("why", "y", "find the words that made this token likely, and see its layers", why, "model", opens=True),
    Action("filter", "/", "filter the vocabulary by text or id", filter_vocabulary, "model", opens=True),
    Action("rank", "a", "rank phrases as continuations", rank, "model", opens=True),
    Action("pin", "p", "pin this place", pin),
    Action("compare", "=", "compare with the pinned place, or with another model", compare, "model", opens=True),
    Action("select", "v", "select a span, to see its sum and perplexity", select),
)
