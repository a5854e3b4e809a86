"""Printing measurements."""

from statistics import median, quantiles


def spread(values, scale=1000, unit="ms"):
    """The median, with the first and third quartile."""
    low, _, high = quantiles(values, n=4, method="inclusive")
    digits = 0 if median(values) * scale >= 100 else 1
    return "{:,.{d}f} {} ({:,.{d}f}–{:,.{d}f})".format(
        median(values) * scale, unit, low * scale, high * scale, d=digits
    )


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def ratio(above, below):
    """The median of the rounds' ratios, so that drift of the machine cancels."""
    return f"{median(a / b for a, b in zip(above, below, strict=True)):.2f}×"


def versus(what, ours, peer, theirs):
    row(what, spread(ours), f"{peer} {spread(theirs)}", ratio(theirs, ours))
