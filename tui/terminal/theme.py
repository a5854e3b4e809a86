"""Style names to colours. The terminal's own background and text colour are always kept.

The five classes run from blue to orange, which the common kinds of colour blindness tell apart. Those colours
mean nothing else: keys, bars and the walk are violet, and warnings red. Passing is green and failing red, and each has
a character of its own too.
Each palette is picked by hand, because smooth ramps collapse at 256 and 16 colours.
"""

from rich.style import Style

_NAMES = ("b0", "b1", "b2", "b3", "b4", "accent", "faint", "warning", "pass", "fail")
_Palette = tuple[int | str | None, ...]
PALETTES: dict[str, _Palette] = {  # numbers in the 256-colour table; None is the terminal's text colour
    "auto": (32, 30, None, 130, 166, 98, 244, 161, 28, 167),  # mid tones that read on black and on white
    "dark": (75, 116, None, 221, 209, 141, 244, 204, 78, 203),
    "light": (25, 23, None, 94, 124, 91, 243, 161, 28, 160),
}
_SIXTEEN: _Palette = (12, 6, None, 3, 9, 13, "dim", 1, 2, 1)
_NO_COLOUR: _Palette = (None, None, "italic", "bold", "reverse", "bold", "dim", None, None, None)


class Theme:
    def __init__(self, name: str, colours: int) -> None:
        """`colours` is 0, 16 or 256."""
        palette = {0: _NO_COLOUR, 16: _SIXTEEN}.get(colours, PALETTES[name])
        self._meanings = {
            key: f"color({value})" if isinstance(value, int) else value or ""
            for key, value in zip(_NAMES, palette, strict=True)
        }
        self._meanings["b4"] += "" if colours else " bold"
        self._meanings["warning"] += " bold"
        self._meanings["caret"] = self._meanings["accent"] + " bold"
        self._meanings["joined"] = "italic" if colours else ""
        self._styles: dict[str, Style] = {}

    def style(self, names: str) -> Style:
        if names not in self._styles:
            self._styles[names] = Style.parse(
                " ".join(self._meanings.get(n, n) for n in names.split()).strip() or "none"
            )
        return self._styles[names]
