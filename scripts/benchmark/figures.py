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


def versus(what, ours, peer, theirs, target):
    """The ratio is the median over the rounds of the peer's time to ours, so that drift of the machine cancels."""
    ratio = median(their / our for our, their in zip(ours, theirs, strict=True))
    row(what, spread(ours), f"{peer} {spread(theirs)}", f"{ratio:.2f}×", f"{target:g}×, {verdict(ratio >= target)}")


def verdict(met):
    return "met" if met else "**missed**"
