"""The space between a prompt and the text that follows it.

A word's token holds the space before it, but people type that space at the prompt's end, or leave it out.
"""

from collections.abc import Sequence

import regex

from tokenwalk.models.text.vocabulary import Ids, Vocabulary

UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]")
# A quotation mark closes a word only if it follows one, and an apostrophe may be inside a word.
_WORD_END = regex.compile(r"""(?:[\p{L}\p{N}\p{M}.,;:!?)\]%°…”»]|[\p{L}\p{N}.,!?]")\Z""")
_WORD_START = regex.compile(r"""[\p{Sc}"“‘«(\[]*[\p{L}\p{N}]""")
_ENDS_IN_SPACE = "the prompt ends in a space, but words bring their own: move it to the start of what follows"


def lacks_space(prompt: bytes, text: str) -> bool:
    """Whether the text would run into the prompt's last word, in a script that separates its words by spaces."""
    end = prompt.decode(errors="ignore")[-3:]
    if not (_WORD_END.search(end) and _WORD_START.match(text)):
        return False
    within_number = regex.fullmatch(r"\d[.,:]\d", end[-2:] + text[0])
    return not within_number and not UNSPACED.search(regex.sub(r"\W+\Z", "", end)[-1:] + text[0])


def ends_in_space(vocabulary: Vocabulary, ids: Sequence[int]) -> bool:
    """Whether the prompt's last token is one space after a word."""
    last = [vocabulary.pieces[token] for token in ids[-2:]]
    return len(last) == 2 and last[1] == b" " and not last[0][-1:].isspace()


def spaced(vocabulary: Vocabulary, ids: Ids, texts: Sequence[str], *, always: bool = False) -> tuple[Ids, list[str]]:
    """The prompt without a space at its end, and each text with the space that it needs.

    With `always`, a text needs one even if it does not start with a letter.
    """
    if ends_in_space(vocabulary, ids):
        return ids[:-1], [text if text.startswith(" ") else " " + text for text in texts]
    return ids, [" " + text if _needs_space(vocabulary, ids, text, always) else text for text in texts]


def spacing_warnings(vocabulary: Vocabulary, ids: Sequence[int], texts: Sequence[str] = ()) -> list[str]:
    """Warnings about a missing or misplaced space, for a job that takes the prompt and these texts literally."""
    warnings = [
        f'"{text:.40}" has no leading space, so it joins the prompt\'s last word'
        for text in texts
        if _needs_space(vocabulary, ids, text)
    ]
    if vocabulary.spell(ids[-1:]).endswith(b" "):
        warnings.insert(0, _ENDS_IN_SPACE)
    return warnings


def _needs_space(vocabulary: Vocabulary, ids: Sequence[int], text: str, always: bool = False) -> bool:
    """Whether a space must be added before the text. A tokenizer of whole words adds it by itself."""
    end = vocabulary.spell(ids[-8:])
    touches = not (end[-1:].isspace() or text[:1].isspace() or UNSPACED.match(text))
    if not (touches if always else lacks_space(end, text)):
        return False
    return not vocabulary.spell(vocabulary.encode(text[:200].split()[0])).startswith(b" ")
