"""The one table of actions. It feeds the keys, the footer, the help screen, the palette and docs/keys.md."""

from functools import partial

from tokenwalk.tui.actions import app, move, probe, text, walk
from tokenwalk.tui.actions.move import within_pane
from tokenwalk.tui.explorer.keymap import Action
from tokenwalk.tui.overlays.base import FAR
from tokenwalk.tui.overlays.bookmarks import Bookmarks
from tokenwalk.tui.overlays.export import Export
from tokenwalk.tui.overlays.help import Help
from tokenwalk.tui.overlays.importing import ask_to_import
from tokenwalk.tui.overlays.palette import Palette
from tokenwalk.tui.overlays.phrases import Phrases
from tokenwalk.tui.overlays.pipeline import Pipeline
from tokenwalk.tui.overlays.trees import Trees
from tokenwalk.tui.overlays.walks import Walks

_model = partial(Action, needs_model=True)
_anytime = partial(Action, needs_tree=False)

# fmt: off
ACTIONS = {
    "Walk": (
        _model("take", "enter", "take the highlighted token", walk.take),
        _model("draw", "space", "draw one token with the sampler", walk.draw),
        _model("continue", "c", "keep drawing until a key or end-of-text", walk.keep_drawing),
        _model("redraw", "r", "redraw the last run as a sibling", walk.redraw),
        _model("type", "i", "type your own text here", text.type_here, opens=True),
        _model("edit", "e", "edit the prompt; old branches stay", text.edit_prompt, opens=True),
        _model("editor", "E", "edit the text in $EDITOR", text.external_editor),
        _model("heal", "H", "step back, and list the tokens that start with the last", text.heal),
        _model("chat", "T", "start from a user's turn in the chat template", text.chat, opens=True),
        Action("undo", "u", "undo", walk.undo),
        Action("redo", "U", "redo", walk.redo),
    ),
    "Move": (
        Action("up", "up k", "up in the pane", within_pane(-1)),
        Action("down", "down j", "down in the pane", within_pane(1)),
        Action("page-up", "pageup", "a page up", within_pane(pages=-1)),
        Action("page-down", "pagedown", "a page down", within_pane(pages=1)),
        Action("top", "g home", "to the top of the pane", within_pane(-FAR)),
        Action("bottom", "G end", "to the bottom of the pane", within_pane(FAR)),
        Action("back", "left h", "back one token", move.back),
        Action("forward", "right l", "forward along the branch", move.forward),
        Action("start", "^", "to the start of the text", move.start),
        Action("tip", "$", "to the tip of the branch", move.tip),
        Action("previous-fork", "[", "to the previous fork", move.fork(-1)),
        Action("next-fork", "]", "to the next fork", move.fork(1)),
        Action("previous-sibling", "K", "to the previous sibling branch", move.sibling(-1)),
        Action("next-sibling", "J", "to the next sibling branch", move.sibling(1)),
        Action("previous-surprise", "{", "to the previous surprising token (under 1%)", move.surprise(-1)),
        Action("next-surprise", "}", "to the next surprising token", move.surprise(1)),
        Action("find", "f", "find text anywhere in the tree", move.find, opens=True),
        Action("next-match", "n", "to the next match", move.match(1)),
        Action("previous-match", "N", "to the previous match", move.match(-1)),
    ),
    "Sampler": (
        Action("sampler", "s", "go to the sampler, where arrows adjust and digits type", probe.focus_sampler),
        Action("less", "-", "lower the chosen control", lambda ui: ui.sampler_pane.adjust(ui, -1)),
        Action("more", "+", "raise the chosen control", lambda ui: ui.sampler_pane.adjust(ui, 1)),
        Action("off", "x", "switch the chosen control off", lambda ui: ui.sampler_pane.switch_off(ui)),
        Action("earlier", "<", "run the chosen stage earlier", lambda ui: ui.sampler_pane.reorder(ui, -1)),
        Action("later", ">", "run the chosen stage later", lambda ui: ui.sampler_pane.reorder(ui, 1)),
        _model("ban", "b", "ban the highlighted token, or lift its bias", probe.ban),
        _model("boost", "B", "boost the highlighted token", probe.boost),
        _model("pipeline", "V", "pipeline view: each stage, a plot, 1,000 draws", lambda ui: ui.open(Pipeline()), opens=True),  # noqa: E501
        Action("copy-flags", "Y", "copy the settings as command-line flags", app.copy_flags),
    ),
    "Probe": (
        _model("walks", "w", "many walks: best of N, beam or exact search, expand", lambda ui: ui.reopen(Walks), opens=True),  # noqa: E501
        _model("filter", "/", "filter the vocabulary by text or id", probe.filter_vocabulary, opens=True),
        _model("rank", "a", "rank phrases as continuations", lambda ui: ui.reopen(Phrases), opens=True),
        Action("pin", "p", "pin this place", probe.pin),
        _model("compare", "=", "compare with the pinned place, or with another model", probe.compare, opens=True),
        Action("select", "v", "select a span, to see its sum and perplexity", move.select),
    ),
    "View": (
        _anytime("next-pane", "tab", "to the next pane", move.pane(1)),
        _anytime("previous-pane", "shift+tab", "to the previous pane", move.pane(-1)),
        _anytime("zoom", "Z", "zoom the pane", move.zoom),
        _anytime("dismiss", "escape", "end a selection, a filter or the zoom", move.dismiss),
        _anytime("notation", "%", "cycle percent, decimal, 1 in N, logprob, bits", move.notation),
        _anytime("colouring", "C", "cycle probability, rank, entropy, tokens, removed, none", move.colouring),
        _anytime("sort", "t", "sort candidates by the model or by the sampler", move.sort),
    ),
    "Tree": (
        Action("fold", "z", "fold or unfold the branches here", walk.fold),
        Action("prune", "d", "prune the last token and all after it; in Tree, the row", walk.prune),
        Action("bookmark", "m", "bookmark and label this place", walk.bookmark, opens=True),
        Action("bookmarks", "M", "list the bookmarks", lambda ui: ui.open(Bookmarks()), opens=True),
        Action("copy", "y", "copy the text, or the selected span", app.copy),
        _anytime("trees", "o", "open, start, rename or delete trees", lambda ui: ui.open(Trees(ui)), opens=True),
        Action("export", "O", "export as JSON, Loom, text or HTML", lambda ui: ui.open(Export()), opens=True),
        _anytime("import", "I", "import a tree from JSON or Loom", ask_to_import, opens=True),
    ),
    "App": (
        _anytime("model", "L", "switch model, keeping the text", app.switch_model, opens=True),
        _anytime("retry", "R", "try the model or server again", app.retry),
        _anytime("help", "?", "help", lambda ui: ui.open(Help()), opens=True),
        _anytime("palette", ": ctrl+p", "command palette", lambda ui: ui.open(Palette()), opens=True),
        _anytime("quit", "q ctrl+c", "quit; the tree is saved already", app.leave),
    ),
}
# fmt: on
