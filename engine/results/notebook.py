"""Results as HTML, for notebooks. Every text is escaped."""

from collections.abc import Iterable, Sequence
from html import escape

from tokenwalk.engine.pictures.shading import NEUTRAL, Shaded
from tokenwalk.engine.sampling.candidates import tag
from tokenwalk.engine.text.numbers import BY_PROBABILITY, show
from tokenwalk.engine.text.tokens import label, running, texts

# Translucent, so that they suit a light page and a dark one.
_TINTS = ("#0072b255", "#56b4e944", "#88888822", "#e69f0055", "#d55e0077")
_MOST_BARS, _MOST_TOKENS = 100, 5000


def _safe(text: str) -> str:
    return escape(text).replace("$", "<span>$</span>")  # or a notebook would typeset it as a formula


def _table(rows: Iterable[Iterable[str]], more: int) -> str:
    cells = ("".join(f'<td style="text-align:left;white-space:pre">{cell}</td>' for cell in row) for row in rows)
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in cells) + "</table>" + _rest(more)


def _rest(count: int) -> str:
    return f"<p>and {count:,} more</p>" if count > 0 else ""


def bars(candidates: list[tuple[bytes, float | None, float, str | None]]) -> str:
    """For each: its bytes, its logprob, the sampler's probability, and the stage that removed it."""
    shown = candidates[:_MOST_BARS]
    peak = max((drawn for _, _, drawn, _ in shown), default=0) or 1
    rows = (
        (
            f"<code>{_safe(label(piece))}</code>",
            escape(show(logprob, "percent")),
            _safe(tag(removed_by)) if removed_by else f"{drawn:.2%}",
            f'<div style="background:#0072b2;height:1em;width:{12 * drawn / peak:.2f}em"></div>',
        )
        for piece, logprob, drawn, removed_by in shown
    )
    return _table([("<b>token</b>", "<b>model</b>", "<b>sampler</b>", ""), *rows], len(candidates) - _MOST_BARS)


def coloured(tokens: list[tuple[bytes, float | None]]) -> str:
    """Running text, in which each token is tinted by its logprob."""
    shown, spans = tokens[:_MOST_TOKENS], []
    for text, (_, logprob) in zip(texts([piece for piece, _ in shown]), shown, strict=True):
        tint = "none" if logprob is None else _TINTS[BY_PROBABILITY.of(-logprob)]
        tip = escape(f"{show(logprob, 'percent')}, logprob {show(logprob, 'logprob')}")
        spans.append(f'<span style="background:{tint}" title="{tip}">{_safe(running(text))}</span>')
    legend = " ".join(
        f'<span style="background:{tint}">{text}</span>'
        for tint, text in zip(_TINTS, BY_PROBABILITY.legend, strict=True)
    )
    text = f'<div style="white-space:pre-wrap;font-family:monospace">{"".join(spans)}</div>'
    return f"{text}<p><small>{legend}</small></p>{_rest(len(tokens) - _MOST_TOKENS)}"


def shaded(
    title: str, parts: Sequence[Shaded], legend: Sequence[str], findings: Sequence[tuple[str, str]], conclusion: str
) -> str:
    """A prompt in which each part is tinted by its effect, over a table of the findings."""

    def tinted(text: str, shade: int, tip: str = "") -> str:
        tint = "none" if shade == NEUTRAL else _TINTS[shade]
        return f'<span style="background:{tint}" title="{escape(tip)}">{_safe(running(text))}</span>'

    spans = []
    for index, part in enumerate(parts):
        if part.role:
            spans.append(("\n" if index else "") + f"<b>{_safe(part.role)}:</b> ")
        spans.append(tinted(part.text, part.shade, part.note))
    key = " ".join(tinted(label, shade) for shade, label in enumerate(legend) if label)
    return (
        f"<p><b>{_safe(title)}</b> {_safe(conclusion)}</p>"
        f'<div style="white-space:pre-wrap;font-family:monospace">{"".join(spans)}</div>'
        f"<p><small>{key}</small></p>{_table((map(_safe, row) for row in findings), 0)}"
    )
