"""A sheet to draw on, and text that keeps within its room in whichever font the viewer has."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import accumulate, pairwise
from pathlib import PurePath

from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.text.tokens import running
from tokenwalk.models.model import Identity

# They differ in lightness, so a picture reads the same in grey.
INK, ACCENT, MUTED, GREY, TINT, PAPER = "#1a1a1a", "#0b5394", "#595959", "#b0b0b0", "#e4eef8", "#ffffff"
MARGIN = 28
_LEAST_WIDTH = 560
_SANS = "Helvetica, Arial, 'DejaVu Sans', sans-serif"
_MONO = "Menlo, Consolas, 'DejaVu Sans Mono', monospace"
_GIANTS = re.compile("[\u2e3a\u2e3b\ufdf0-\ufdfd\U00012000-\U0001254f]")  # long dashes, Arabic phrases, cuneiform


@dataclass(frozen=True)
class Font:
    size: float
    colour: str = INK
    mono: bool = False
    bold: bool = False

    def width(self, text: str) -> float:
        """No less than it takes in the usual fonts."""
        return sum(map(self._width, text))

    def _width(self, character: str) -> float:
        if unicodedata.category(character) in ("Mn", "Me"):
            ems = 0.0
        elif character < "\u0530" or character in "…↵—–‘’“”−":  # up to Cyrillic
            sans = 1.0 if character in "mwMW%@…—" else 0.4 if character in " .,:;·'ijlftr" else 0.65
            ems = 0.605 if self.mono else max(sans, 0.78 * character.isupper()) * (1.12 if self.bold else 1)
        elif _GIANTS.match(character):
            ems = 6.0
        elif unicodedata.bidirectional(character) in ("R", "AL"):
            ems = 0.7
        else:
            ems = 1.3 if unicodedata.category(character) == "So" else 1.05
        return ems * self.size

    def _fitting(self, text: str, room: float) -> int:
        return bisect_right(list(accumulate(map(self._width, text[: int(room)]))), room)

    def cut(self, text: str, room: float, *, keep_end: bool = False) -> str:
        if self._fitting(text, room) == len(text):
            return text
        if keep_end:
            return "…" + text[len(text) - self._fitting(text[::-1], room - self._width("…")) :]
        return text[: self._fitting(text, room - self._width("…"))] + "…"

    def wrap(self, text: str, room: float, most: int) -> list[str]:
        """At most so many lines, broken at spaces where there are any."""
        lines: list[str] = []
        while len(lines) < most - 1 and (fitting := max(self._fitting(text, room), 1)) < len(text):
            space = text.rfind(" ", fitting // 2, fitting + 1)
            lines.append(text[: space if space > 0 else fitting])
            text = text[space + 1 if space > 0 else fitting :]
        return [*lines, self.cut(text, room)]


TITLE, NOTE, FIGURE = Font(21, bold=True), Font(13, MUTED), Font(14)


def shown(data: bytes) -> str:
    """Tokens as one line of text. A space shows as a dot where it would not be seen."""
    text = running(data.decode(errors="surrogateescape")).replace("\n", "↵")
    return re.sub(r"^ +| +$", lambda spaces: "·" * len(spaces[0]), text)


def is_right_to_left(text: str) -> bool:
    kinds = list(map(unicodedata.bidirectional, text))
    return kinds.count("R") + kinds.count("AL") > kinds.count("L")


def named(model: Identity) -> str:
    """A picture is shown to others, so a path on this machine is given by its last part."""
    name = model.served or model.name  # a server's address says nothing of its model
    return f"{PurePath(name).name if PurePath(name).is_absolute() else name} ({model.precision})"


def settings(sampler: Sampler) -> str:
    """The stages that are on, in their order."""
    stages = [sampler.describe(stage) for stage in sampler.active]
    preset = [f"as in {sampler.preset}"] * (bool(stages) and sampler.preset != "default")
    return ", ".join([*stages, *preset]) or "temperature 1, nothing cut"


class Sheet:
    """It grows with what is drawn, and `svg` frames that with a title and notes."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self.width = self.height = 0.0

    def _add(self, tag: str, right: float, bottom: float, content: str = "", **attributes: str | float | None) -> None:
        self.width, self.height = max(self.width, right), max(self.height, bottom)
        self._parts.append(_element(tag, content, **attributes))

    def text(self, x: float, y: float, text: str, font: Font, anchor: str = "start") -> None:
        """`y` is the middle of its line. Each text is an element, so that one from right to left moves no other."""
        mark = "\u200f" * (font.mono and is_right_to_left(text))  # so that a dot for a leading space stays in front
        self._add(
            "text",
            x + font.width(text) * {"start": 1, "middle": 0.5, "end": 0}[anchor],
            y + font.size * 0.7,
            mark + escape(running(text)) + mark,
            x=x,
            y=y + font.size * 0.35,
            font_size=font.size,
            font_family=_MONO if font.mono else None,
            font_weight="bold" if font.bold else "normal",
            fill=font.colour,
            text_anchor=anchor,
        )

    def box(
        self, x: float, y: float, width: float, height: float, fill: str, edge: str = "none", rx: float = 0
    ) -> None:
        self._add("rect", x + width, y + height, x=x, y=y, width=width, height=height, rx=rx, fill=fill, stroke=edge)

    def line(self, points: Sequence[tuple[float, float]], colour: str, width: float, *, dashed: bool = False) -> None:
        """From left to right, and level at each point."""
        curves = (
            f"C{(x0 + x1) / 2:.1f} {y0:.1f} {(x0 + x1) / 2:.1f} {y1:.1f} {x1:.1f} {y1:.1f}"
            for (x0, y0), (x1, y1) in pairwise(points)
        )
        path, dashes = "M{:.1f} {:.1f}".format(*points[0]) + "".join(curves), "6 4" if dashed else "none"
        self._add(
            "path", *points[-1], "", d=path, fill="none", stroke=colour, stroke_width=width, stroke_dasharray=dashes
        )

    def elbow(
        self, start: tuple[float, float], end: tuple[float, float], bend: float, colour: str, width: float, dashed: bool
    ) -> None:
        """Straight up or down from `start`, round a corner of radius `bend`, and level to the right."""
        (x, y), (right, level) = start, end
        before = level if y == level else level + math.copysign(bend, y - level)
        path = f"M{x:.1f} {y:.1f}V{before:.1f}Q{x:.1f} {level:.1f} {x + bend:.1f} {level:.1f}H{right:.1f}"
        dashes = "2 3" if dashed else "none"
        self._add("path", *end, "", d=path, fill="none", stroke=colour, stroke_width=width, stroke_dasharray=dashes)

    def svg(self, title: str, notes: Sequence[str]) -> str:
        frame, room, top = Sheet(), max(self.width, _LEAST_WIDTH), MARGIN
        title = running(title).replace("\n", "↵")
        for line in TITLE.wrap(title, room, 3):
            frame.text(MARGIN, top + 12, line, TITLE)
            top += 28
        top += 18
        bottom = top + self.height + 16
        for line in (line for note in notes for line in NOTE.wrap(running(note).replace("\n", "↵"), room, 8)):
            frame.text(MARGIN, bottom + 10, line, NOTE)
            bottom += 19
        width, height = round(room + 2 * MARGIN), round(bottom + MARGIN - 6)
        parts = [
            _element("title", escape(title)),
            _element("rect", width=width, height=height, fill=PAPER),
            *frame._parts,
            _element("g", "\n".join(self._parts), transform=f"translate({MARGIN} {top})"),
        ]
        size = {"width": width, "height": height, "viewBox": f"0 0 {width} {height}"}
        rest = {"xmlns": "http://www.w3.org/2000/svg", "xml:space": "preserve", "role": "img", "font-family": _SANS}
        return _element("svg", "\n".join(["", *parts, ""]), **size, **rest) + "\n"  # type: ignore[arg-type]


def _element(tag: str, content: str = "", **attributes: str | float | None) -> str:
    values = {name: round(value, 1) if isinstance(value, float) else value for name, value in attributes.items()}
    listed = "".join(f' {name.replace("_", "-")}="{value}"' for name, value in values.items() if value is not None)
    return f"<{tag}{listed}>{content}</{tag}>"
