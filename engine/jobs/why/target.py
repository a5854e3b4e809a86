"""The target of `why`: the tokens of the reply that are to be explained, and any rival text in their place."""

import re
from bisect import bisect_left, bisect_right
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.jobs.why.parts import TextPrompt
from tokenwalk.engine.text.spacing import lacks_space, spaced
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.text.vocabulary import Ids, Vocabulary


class Target(NamedTuple):
    tokens: Ids
    before: Ids = ()  # the start of the reply, which is never deleted
    rival: Ids = ()  # with one, what is measured is the target's logprob minus the rival's


def find_target(
    vocabulary: Vocabulary, prompt: Prompt, reply: str, words: str | None, rival: str | None, *, verbatim: bool
) -> tuple[Prompt, Target]:
    """Find `words` in the reply; None stands for all of it. A space that ends the prompt moves to the reply."""
    ids = typed_ids = prompt.context(vocabulary)
    if not verbatim:
        ids, (reply,) = spaced(vocabulary, typed_ids, [reply])
    if ids != typed_ids:
        prompt = replace(prompt, ids=ids) if prompt.ids else _without_last_space(prompt)
    tokens = prompt.of(reply).tokens(vocabulary, after=ids)
    data = vocabulary.spell(tokens)
    start, end = (0, len(data)) if words is None else _span_of(words, data)
    token_starts = [0, *accumulate(len(vocabulary.pieces[token]) for token in tokens)]
    first, last = bisect_right(token_starts, start) - 1, bisect_left(token_starts, end)
    if rival is None:
        return prompt, Target(tokens[first:last], tokens[:first])

    head, own = data[:start].decode(errors="replace"), data[start:end].decode(errors="replace")
    if not verbatim:
        rival = _spaced_like(own, rival, vocabulary.spell(typed_ids[-8:] if not head else ()) + data[:start])
    # The whole reply is tokenised again, since the rival may join the token before it, such as a lone space.
    other = prompt.of(head + rival).tokens(vocabulary, after=ids)
    while other[:first] != tokens[:first]:
        first -= 1
    if other[first:] in (tokens[first:last], ()):
        raise InputError(Option("rather_than"), " is the target itself" if other[first:] else " is only a space")
    return prompt, Target(tokens[first:last], tokens[:first], other[first:])


def _spaced_like(target: str, rival: str, typed_before: bytes) -> str:
    """The rival with the space that it needs in the target's place, however the user typed either."""
    blanks = target[: len(target) - len(target.lstrip())]
    if typed_before[-1:].isspace():
        return rival if rival[0] in "\r\n" else blanks + rival.lstrip(" ")
    continues_a_word = lacks_space(typed_before, target)
    if rival[0].isspace() or continues_a_word or not lacks_space(typed_before, rival):
        return rival
    return (blanks or " ") + rival


def _span_of(words: str, reply: bytes) -> tuple[int, int]:
    """The bytes at which the words first stand whole in the reply, or else as part of a word."""
    wanted = words.encode(errors="replace")
    starts = [found.start() for found in re.finditer(b"(?=%s)" % re.escape(wanted), reply)]
    if not starts:
        raise InputError(Option("target"), f" must be words of the reply, which does not hold {words!r:.40}")
    within_a_word = {found.end() for found in re.finditer(rb"\w(?=\w)", reply)}
    start = next((at for at in starts if not {at, at + len(wanted)} & within_a_word), starts[0])
    return start, start + len(wanted)


def _without_last_space(prompt: Prompt) -> Prompt:
    source = TextPrompt(prompt)
    end = source.open_end
    return source.prompt([end._replace(text=" ", offset=end.end - 1)]) if end and end.text.endswith(" ") else prompt
