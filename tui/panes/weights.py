"""How every pane shows weight: a chance as brightness, and many walks as a band."""

import math

from tokenwalk.engine.tree.traffic import FEW, Traffic
from tokenwalk.tui.terminal.rows import Row

_LIKELY, _PLAUSIBLE = math.log(0.1), math.log(0.01)
# For each field of `Traffic`: its style, a whole cell of it, and less than half a cell.
_KINDS = (("pass", "█", "▪"), ("fail", "▒", "×"), ("accent", "▓", "━"))


def brightness(logprob: float | None, *, quiet: bool = False) -> str:
    """The likely is bright and the unlikely faint. A `quiet` token is one step fainter."""
    if logprob is None:
        return "faint" if quiet else ""
    level = (logprob >= _PLAUSIBLE) + (logprob >= _LIKELY) - quiet
    return ("faint", "", "bold")[max(level, 0)]


def band(traffic: Traffic, scale: int, room: int) -> Row:
    """As long as the share of the walks, of which all would fill `scale` cells. No kind that occurs is left out."""
    sizes = [round(share * scale) for share in traffic]
    while sum(max(size, share > 0) for size, share in zip(sizes, traffic, strict=True)) > room:
        sizes[sizes.index(max(sizes))] -= 1
    parts = zip(traffic, sizes, _KINDS, strict=True)
    return [(whole * size or little, style) for share, size, (style, whole, little) in parts if share > 0]


def verdict_style(traffic: Traffic | None) -> str:
    """For a branch's text: faint if few walks took it, and else coloured if all of them fared alike."""
    if traffic and traffic.total < FEW:
        return "faint"
    if traffic is None or bool(traffic.passed) == bool(traffic.failed):
        return ""
    return "pass" if traffic.passed else "fail"


def band_legend(traffic: Traffic) -> Row:
    names = ("pass", "fail", "not judged" if traffic.judged else "share of the walks")
    shown = (traffic.judged, traffic.judged, traffic.unjudged)
    row: Row = []
    for name, is_shown, (style, whole, _) in zip(names, shown, _KINDS, strict=True):
        row += [("  " * bool(row) + whole, style), (f" {name}", "faint")] if is_shown else []
    return row
