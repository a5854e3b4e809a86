"""Telling whether a text ends by saying the same thing again and again."""

_REPEATS = 3
_SHORTEST = 60  # characters that the repeats must cover, so that "ha ha ha" or a ruled line is no loop
_LONGEST_PERIOD = 2000  # characters


def repeated_ending(text: str) -> str:
    """The stretch that the text repeats at its end, or "" if there is none."""
    text = text.rstrip("\ufffd")
    if len(text) < _SHORTEST:
        return ""
    for period in range(1, min(len(text) // _REPEATS, _LONGEST_PERIOD) + 1):
        covered = max(period * _REPEATS, _SHORTEST)
        if text[-1] == text[-1 - period] and text[-covered:-period] == text[period - covered :]:
            return text[-period:]
    return ""
