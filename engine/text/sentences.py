"""Where a sentence or a line ends in text that is still being written."""

import regex

_SHORTENED = (
    r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof|Sr|Jr|St|Mt|Gen|Col|Capt|Lt|Sgt|Rev|Sen|Gov|vs|cf|Fig|Vol|[A-HJ-Z])|\b\pL\.\pL"
    r"|\bNo(?=\. \d)|(?:^|\n) *\d\d?)"
)
_CLOSERS = r"""["'”’»)\]*]*+"""
_SENTENCE = regex.compile(
    rf"(?:(?<!{_SHORTENED})\.|[!?…।؟])[.!?]*+{_CLOSERS}(?= *\n| +[^\s\p{{Ll}}\udc80-\udcff])"
    r"|[。！？][」』”）]*+(?=[^\udc80-\udcff])"
)
_LINE = regex.compile(r"\S[^\n]*(?=\n)")
_CONTEXT = 12  # characters, enough for any shortened word


def line_end(text: str) -> int | None:
    """The end of the first line that is not blank."""
    return match.end() if (match := _LINE.search(text)) else None


def sentence_end(before: str, text: str) -> int | None:
    """The index in `text` at which its first sentence ends, once what follows shows that it does."""
    before = before[-_CONTEXT:]
    sentence = _SENTENCE.search(before + text, len(before))
    ends = [sentence.end() - len(before) if sentence else None, line_end(text) if regex.search(r"\w", text) else None]
    if (line := ends[1]) is not None and not regex.search(r"\w", text[:line]):  # only the last one's closing quote
        later = sentence_end(before + text[:line], text[line:])
        return None if later is None else line + later
    return min((end for end in ends if end is not None), default=None)
