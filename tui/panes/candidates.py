"""The Next token pane: every candidate for the place after the cursor."""

import math
import re

from tokenwalk.engine.sampling.candidates import Candidate, Candidates, candidate, tag
from tokenwalk.engine.text.numbers import chance, share_chance, show_all
from tokenwalk.engine.text.turns import abridged
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer, Pane
from tokenwalk.tui.panes.weights import brightness
from tokenwalk.tui.panes.working import working
from tokenwalk.tui.terminal.cells import head
from tokenwalk.tui.terminal.rows import (
    Box,
    Row,
    bar,
    prose,
    scrolled,
    styled,
    tail,
    token_cell,
    token_label,
    wrapped,
)

_TITLE = "Next token"
_FEWEST_FOR_A_CUT = 4  # rows, up to which none is spent on the line at the cut
_LONGEST_BAR = 40  # cells, which stand for 100%


class _Columns:
    """The widths that fit; 0 for those left out. Ids and logprobs come with the zoom."""

    def __init__(self, ui: Explorer, width: int, entries: list[Candidate]) -> None:
        self.rank = max([2, *(len(str(each.rank or 0)) for each in entries)])
        figures = [ui.show(each.logprob) for each in entries]
        self.figure = max([{"1 in N": 13, "bits": 11}.get(ui.notation, 9), *(len(text) + 1 for text in figures)])
        candidates = ui.candidates()
        differs = ui.tree.sampler.active or (candidates and candidates.trace.distribution.unseen is not None)
        self.drawn = max([self.figure, *(len(_drawn(ui, each)) + 1 for each in entries)]) if differs else 0
        self.id = 7 if ui.zoomed or ui.colouring == "tokens" or (ui.here.filter and not ui.here.filter.healing) else 0
        self.logprob = 11 if ui.zoomed and ui.notation != "logprob" and width >= 70 else 0
        self.sum = 7 if ui.by_sampler else 0
        spare = width - 3 - self.rank - self.id - self.logprob - self.sum - self.figure - self.drawn
        self.token = min(max(spare // 3, min(spare, 20)), 32 if ui.zoomed else 24)
        self.bar = min(max(spare - self.token - 1, 0), _LONGEST_BAR)


def _drawn(ui: Explorer, each: Candidate) -> str:
    return tag(each.removed_by) if each.removed_by else ui.show(each.sampler_logprob)


class CandidatesPane(Pane):
    about = (
        "Next token: every token that could come after the cursor. `model` is the model's own chance, and `sampler` "
        "the chance to be drawn or the stage that removed the token. • is in the tree, and → is next on this branch. "
        "A full bar is 100%, and a shaded one is a removed token's. Zoomed, it adds ids, logprobs and every notation."
    )

    def __init__(self) -> None:
        self._indices: list[int | None] = []  # by row, for clicks

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        tree, here = ui.tree, ui.here
        last = tree.line.nodes[max(tree.cursor.depth - 12, 0) : tree.cursor.depth]
        before = prose(abridged(tree.vocabulary, tree.spell(last)))
        where = (
            here.filter.title
            if here.filter
            else f"after {tail(before.lstrip(), width - 22)}"
            if before
            else "at the start"
        )
        corner = [(where, "warning" if here.filter else "faint")] if tree.size and (here.filter or ui.zoomed) else []
        candidates = None if ui.job else ui.candidates()
        if candidates is None:
            self._indices = []
            return Box(_TITLE, _waiting(ui, width), corner)

        here.highlight = max(min(here.highlight, candidates.count - 1), 0)
        low = height < 7  # then the headings go into the border
        notes = self._notes(ui, candidates, width)[: max(height - 2, 0)]
        room = self.page = max(height - (not low) - len(notes), 1)
        listed = self._listed(ui, candidates, room)
        columns = _Columns(ui, width, [each for _, each in listed if each])
        rows, heads = [_heading(columns)], []
        if low:
            rows, heads = [], [(word.end(), word[0]) for word in re.finditer(r"[a-z]+", rows[0][0][0])][1:]
        self._indices = [*(None for _ in rows), *(index for index, _ in listed)]
        for index, each in listed:
            rows.append(self._row(ui, candidates, index, each, columns) if each else [("╌" * width, "faint")])
        onward = here.previews.get(ui.highlighted(candidates) or 0)
        summary = _summary(ui, candidates)
        spare = width - len(summary) - 16
        lead = head(prose(onward).strip(" "), spare) if onward and spare >= 12 else ""
        facts = " · ".join(filter(None, [f"leads to {lead}…" if lead else "", summary]))
        foot = [(facts, "faint")] if facts else []
        return Box(_TITLE, rows + [[]] * (room - len(listed)) + notes, corner, foot, heads)

    def _listed(self, ui: Explorer, candidates: Candidates, room: int) -> list[tuple[int | None, Candidate | None]]:
        """The rows in view: candidates with their indices, a line at the cut, and the branch's own next token."""
        here, onward = ui.here, ui.tree.cursor.next
        is_pinned = ui.tree.cursor.parent is not None and onward not in ui.foreign_branches()
        for count in range(room, 0, -1):
            top = scrolled(here.top, here.highlight, count, candidates.count)
            listed: list[tuple[int | None, Candidate | None]] = []
            for index in range(top, min(top + count, candidates.count)):
                each, last = candidates[index], listed[-1][1] if listed else None
                is_cut = last and not last.removed_by and each.removed_by and index == candidates.trace.final.kept
                if is_cut and room > _FEWEST_FOR_A_CUT:
                    listed.append((None, None))
                listed.append((index, each))
            if onward and is_pinned and all(not each or each.token != onward.token for _, each in listed):
                listed.append((None, candidate(candidates.trace, onward.token)))
            if len(listed) <= room:
                break
        here.top = top
        return listed[:room]

    def _row(self, ui: Explorer, candidates: Candidates, index: int | None, each: Candidate, columns: _Columns) -> Row:
        cursor, chosen = ui.tree.cursor, index == ui.here.highlight
        child = cursor.child(each.token) if cursor.parent else None
        child = None if child in ui.foreign_branches() else child
        mark = " " if child is None else "→" if child is cursor.next else "•"
        faint = "faint" if each.removed_by else ""
        style = faint or brightness(each.sampler_logprob)
        row: Row = [
            (f"{'>' if chosen else ' '}{each.rank or '?':>{columns.rank}}", style.replace("bold", "")),
            (f" {mark}", "accent bold" if child else style),
            (token_cell(ui.vocabulary.pieces[each.token], each.token, columns.token), style),
            (f"{each.token:>7}" if columns.id else "", "faint"),
            (ui.show(each.logprob).rjust(columns.figure), style),
            (chance(each.logprob, "logprob").rjust(columns.logprob) if columns.logprob else "", style),
            (_drawn(ui, each).rjust(columns.drawn) if columns.drawn else "", style),
        ]
        if columns.sum:
            running = "" if each.removed_by or index is None else f"{candidates.running_sum(index):.1%}"
            row.append((running.rjust(columns.sum), "faint"))
        if columns.bar:
            # A survivor's bar is its chance to be drawn; a removed token's is a shadow of its chance in the model.
            share = math.exp(each.sampler_logprob)
            shadow = math.exp(each.logprob) if each.logprob is not None else 0
            text = "░" * round(shadow * columns.bar) if each.removed_by else bar(share, columns.bar)
            row.append((" " + text.rstrip(), faint or "accent"))
        if chosen:
            emphasis = "reverse" if ui.focus is self else "bold"
            return styled(row[:7], emphasis) + row[7:]
        return row

    def _notes(self, ui: Explorer, candidates: Candidates, width: int) -> list[Row]:
        """The rows under the list: a warning, what a stage does here, and in the zoom every notation."""
        token, trace = ui.highlighted(candidates), candidates.trace
        if token is None:
            return [[("No token matches.", "warning")]]
        if warning := f"Nothing can be drawn: {trace.blocked}." if trace.blocked else trace.distribution.caveat:
            return wrapped(warning, width, "warning")[:2]
        note = repeat_note(candidates, token, width) if token in candidates.passages else working(ui, trace, token)
        rows = wrapped(note, width, "accent")[:2]
        if ui.zoomed:
            piece, forms = ui.vocabulary.pieces[token], show_all(trace.distribution.logprob(token))
            rows += wrapped(f"{token_label(piece)}: {' = '.join(forms)}; bytes {piece.hex(' ')}", width)[:2]
        return rows

    def move(self, ui: Explorer, rows: int) -> None:
        here, predictor, candidates = ui.here, ui.session.predictor, ui.candidates()
        if predictor:  # a key pressed ahead of the answer still counts
            count = candidates.count if candidates else len(here.filter.tokens if here.filter else predictor.vocabulary)
            here.highlight = max(min(here.highlight + rows, count - 1), 0)

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        index = self._indices[y] if y < len(self._indices) else None
        if index == ui.here.highlight:
            return Key(ui.keymap.key("take"))
        if index is not None:
            ui.here.highlight = index
        return None


def repeat_note(candidates: Candidates, token: int, width: int) -> str:
    stage, indices = candidates.passages[token]
    lead = f"{stage}: tokens {indices.start + 1:,}-{indices.stop:,} have "
    return f'{lead}"{tail(prose(candidates.repeated(token) or b""), width - len(lead) - 2)}"'


def _heading(columns: _Columns) -> Row:
    sizes = {"id": columns.id, "model": columns.figure, "logprob": columns.logprob, "sampler": columns.drawn}
    figures = "".join(name.rjust(size) for name, size in (sizes | {"sum": columns.sum}).items() if size)
    scale = "100%".rjust(columns.bar + 1) if columns.bar > 8 else ""
    return [(f" {'#':>{columns.rank}}  {'token':<{columns.token}}{figures}{scale}", "faint")]


def _summary(ui: Explorer, candidates: Candidates) -> str:
    model, kept = candidates.trace.distribution, candidates.trace.final.kept
    if ui.here.filter:
        bound = "" if model.unseen is None else "at least "
        return f"{candidates.count:,} match, together {bound}{ui.show(candidates.mass)}"
    if model.unseen is not None:
        unseen = "?" if model.borrowed else share_chance(model.unseen, ui.notation)
        return f"{kept} of top {model.seen} kept · {unseen} unseen · entropy ?"
    allowed = candidates.trace.allowed
    facts = [] if allowed is None else [f"{kept:,} kept", f"{ui.show(allowed)} allowed"]
    if allowed is None and kept < model.seen:
        facts.append(f"{kept:,} of {model.seen:,} kept")
    if not ui.conceals("entropy"):
        facts.append(f"entropy {model.entropy:.1f} bits")
    return " · ".join(facts)


def _waiting(ui: Explorer, width: int) -> list[Row]:
    session, key = ui.session, ui.keymap.name
    if progress := ui.runner.progress:
        what, done, total, once = progress
        amount = f"{done / 1e6:,.0f} of {total / 1e6:,.0f} MB" if total > 100_000 else ""
        meter: list[Row] = [[(bar(done / total, width - 6), "accent"), (f"{done / total:>5.0%}", "")]] if total else []
        return [*wrapped(what, width), *meter, [(amount, "")], [("This happens once." * once, "faint")]]
    known = session.predictor.cached(ui.ids()) if session.predictor else None
    if known and not known.seen:
        advice = f"{key('model')} goes on under another model, in a copy of this tree."
        return [*wrapped(known.caveat, width, "warning"), *wrapped(advice, width)]
    if fault := session.failure or (None if ui.job else ui.trouble):
        advice = f"{key('retry')} tries again, and {key('model')} switches model."
        return [*wrapped(str(fault), width, "warning"), *wrapped(advice, width)]
    return [[("Starting…" if session.loading else "Drawing…" if ui.job else "Working…", "faint")]]
