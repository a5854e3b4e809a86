"""Where sentences, lines and paragraphs end, also in text that is still being written. All take linear time."""

from collections.abc import Iterator

import regex

_ABBREVIATION = (
    r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof|Sr|Jr|St|Mt|Gen|Col|Capt|Lt|Sgt|Rev|Sen|Gov|vs|cf|Fig|Vol|[A-HJ-Z])|\b\pL\.\pL"
    r"|\bNo(?=\. \d)|(?:^|\n) *\d\d?)"
)
_CLOSERS = r"""["'”’»)\]*]*+"""
# (*SKIP): if a run of marks ends no sentence, the search goes on after the run, and not from each of its marks.
_SENTENCE_END = regex.compile(
    rf"(?:\.(?<!{_ABBREVIATION}\.)|[!?…।؟])[.!?]*+{_CLOSERS}(*SKIP)(?= *+\n| ++[^\s\p{{Ll}}\udc80-\udcff])"
    r"|[。！？][」』”）]*+(?=[^\udc80-\udcff])"
)
_LINE = regex.compile(r"[^\n]++\n?")
_BLANKS = regex.compile(r"\s++")
_LETTER, _LAST_LETTER = regex.compile(r"\w"), regex.compile(r"(?r)\w")
_CONTEXT = 12  # characters, enough for any abbreviation


def line_end(text: str) -> int | None:
    """The end of the first line that is not blank."""
    end = text.find("\n", len(text) - len(text.lstrip()))
    return None if end < 0 else end


def sentence_ends(text: str, start: int = 0) -> Iterator[int]:
    """The index of each sentence's end after `start`, where what follows shows that it is one. A line end is one."""
    last_letter = _LAST_LETTER.search(text, start)
    for line in _LINE.finditer(text, start):
        at, is_whole = line.start(), line[0].endswith("\n")
        if is_whole and last_letter and last_letter.start() >= line.end() and not _LETTER.search(line[0]):
            continue  # a line of marks alone, such as a closing quote or a rule, is no sentence
        for sentence in _SENTENCE_END.finditer(text, at, line.end()):
            yield (at := sentence.end())
        if is_whole and _LETTER.search(text, at, line.end()):
            yield line.end() - 1


def sentence_end(before: str, text: str) -> int | None:
    """The index in `text` at which its first sentence ends, once what follows shows that it does."""
    before = before[-_CONTEXT:]
    return next((end - len(before) for end in sentence_ends(before + text, len(before))), None)


def paragraph_ends(text: str) -> Iterator[int]:
    """The index at which each paragraph ends. A blank line separates two paragraphs."""
    return (gap.start() for gap in _BLANKS.finditer(text) if gap.start() and gap[0].count("\n") > 1)
