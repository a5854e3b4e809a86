"""A row of the screen is a list of (text, style) spans. `fit` is the one gate through which text reaches it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tokenwalk.engine.text.tokens import label, running
from tokenwalk.tui.terminal.capabilities import ascii_only
from tokenwalk.tui.terminal.cells import cell_len, chop, clusters, padded

Span = tuple[str, str]  # text, and style names from the theme with spaces between them
Row = list[Span]
CARET: Span = ("▌", "caret")  # where typing goes; the terminal's own cursor is put there too

# One cell for one, so that columns stay aligned.
_ASCII = str.maketrans(
    "╭╮╰╯─│┏┓┗┛━┃├└╌█░▏▎▍▌▋▊▉▁▂▃▄▅▆▇·…→←↑↓▸◀•★×‖↵∙┠┯┱┡┬╶╴●−≥┿┷┥┙┑╸┝┕┍┄▒▓┼┴▪",
    "++++-|####=#|`-#.   |###___####-~><^v><**x|$o#+##+--*->+++++=+++.x%++o",
)


class Box(NamedTuple):
    """What a pane or an overlay shows, and the texts set into its border."""

    title: str
    rows: Sequence[Row]
    corner: Sequence[Span] = ()  # top right
    foot: Sequence[Span] = ()  # bottom right
    heads: Sequence[tuple[int, str]] = ()  # in the top edge: the cell at which each column ends, and its heading


@lru_cache(maxsize=8192)
def _safe(text: str) -> tuple[str, int]:
    text = text.replace("\n", "↵")
    text = running(text.translate(_ASCII), ascii_only=True) if ascii_only() else running(text)
    return text, cell_len(text)


def width_of(row: Sequence[Span]) -> int:
    width = 0
    for text, _ in row:
        width += _safe(text)[1]
    return width


def fit(row: Sequence[Span], width: int) -> Row:
    """The row made safe, and cut or padded to exactly `width` cells."""
    return list(_fitted(tuple(row), width))


@lru_cache(maxsize=1024)  # most of a frame is as in the last one
def _fitted(row: tuple[Span, ...], width: int) -> Row:
    fitted: Row = []
    spans = [(_safe(text), style) for text, style in row]
    room, cut = width, sum(size for (_, size), _ in spans) > width
    for (text, size), style in spans:
        if cut and size >= room:
            return [*fitted, (padded(text, room - 1) + _safe("…")[0], style)] if room > 0 else fitted
        if fitted and fitted[-1][1] == style:
            fitted[-1] = (fitted[-1][0] + text, style)
        elif text:
            fitted.append((text, style))
        room -= size
    return [*fitted, (" " * room, "")] if room > 0 else fitted


def spread(left: Sequence[Span], right: Sequence[Span], width: int) -> Row:
    """One part at each end. The left one gives way."""
    return fit(left, max(width - width_of(right), 0)) + list(right)


def styled(row: Sequence[Span], style: str) -> Row:
    return [(text, style) for text, _ in row]


def highlighted(row: Sequence[Span], width: int) -> Row:
    """The row reversed, but for its bars: a reversed bar would read as a gap."""
    shown = [(text, style if _is_bar(text, style) else "reverse") for text, style in row]
    return fit([*shown, (" " * max(width - width_of(row), 0), "reverse")], width)


def _is_bar(text: str, style: str) -> bool:
    return style in ("accent", "faint") and len(text) > 2 and not text.strip(" █▏▎▍▌▋▊▉")


def wrapped(text: str, width: int, style: str = "") -> list[Row]:
    """Rows of whole words. Only a word that is longer than a row is cut."""
    lines: list[str] = []
    width, room = max(width, 1), 0
    for gap, word in re.findall(r"( *)([^ ]+)", _safe(text)[0]):
        size = len(gap) + cell_len(word)
        if size <= room:
            lines[-1] += gap + word
            room -= size
        else:
            lines += chop(word if lines else gap + word, width)
            room = width - cell_len(lines[-1])
    return [[(line, style)] for line in lines]


def tail(text: str, width: int) -> str:
    """The end of the text, in at most `width` cells."""
    text, size = _safe(text[-4 * width - 1 :])  # marks take no room
    if size <= width:
        return text
    kept, width = "", width - 1
    for cluster in reversed(clusters(text)):
        if (width := width - cell_len(cluster)) < 0:
            break
        kept = cluster + kept
    return "…" + kept


def bar(share: float, width: int) -> str:
    """A share that is no number, such as one infinity over another, has no bar."""
    eighths = round(min(share, 1) * width * 8) if share > 0 else 0
    return ("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()).ljust(width)


def token_label(piece: bytes) -> str:
    return label(piece, ascii_only=ascii_only())


def token_cell(piece: bytes, token: int, width: int) -> str:
    """A token's label in exactly `width` cells. One that has to be cut ends in its id, and so stays unique."""
    text = token_label(piece)
    if cell_len(text) > width:
        mark = f"…#{token}"
        text = padded(text, max(width - len(mark), 0)) + mark
    return padded(text, width)


def prose(data: bytes) -> str:
    """Tokens' bytes as text on one line."""
    return running(data.decode(errors="surrogateescape"), ascii_only=ascii_only()).replace("\n", token_label(b"\n"))


def framed(box: Box, width: int, height: int, *, focused: bool) -> list[Row]:
    """The box in its border. The focus shows in the line's weight as well as its colour."""
    top_left, top_right, bottom_left, bottom_right, flat, upright = "┏┓┗┛━┃" if focused else "╭╮╰╯─│"
    style = "accent" if focused else "faint"

    title: Row = [(f" {box.title} ", "accent bold" if focused else "bold")]

    def edge(left: str, right: str, start: Row, note: Sequence[Span]) -> Row:
        start = fit(start, min(width_of(start), width - 4))
        room = width - 4 - width_of(start)
        note = [(" ", ""), *fit(note, min(width_of(note), room - 2)), (" ", "")] if note and room > 8 else []
        gap = flat * (room - width_of(note))
        return fit([(left + flat, style), *start, (gap, style), *note, (flat + right, style)], width)

    if height < 3:  # too low for a border, so the title stands before the first row
        return [fit([("╶─", style), *title, (" ", ""), *(box.rows[0] if box.rows else [])], width), fit([], width)][
            :height
        ]
    for end, heading in box.heads:
        if (gap := end - len(heading) - 1 - width_of(title)) >= -1:
            title += [(flat * gap, style), (" " * (gap >= 0) + heading + " ", "faint")]
    left, right = fit([(upright, style), (" ", "")], 2), fit([(" ", ""), (upright, style)], 2)
    rows = [*box.rows[: height - 2], *[[]] * (height - 2 - len(box.rows))]
    return [
        edge(top_left, top_right, title, box.corner),
        *(left + fit(row, width - 4) + right for row in rows),
        edge(bottom_left, bottom_right, [], box.foot),
    ]


def scrolled(top: int, index: int, height: int, count: int) -> int:
    """The first row to show so that row `index` is in view, moving as little as possible from `top`."""
    return max(0, min(max(top, index - height + 1), index, count - height))
