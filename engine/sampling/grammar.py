"""Which tokens can come next in a text that has to match a regex or fit a JSON Schema. llguidance works that out."""

import re
import threading
from collections import OrderedDict
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tokenwalk.engine.sampling.declaration import Blocked, Context
from tokenwalk.engine.text.tokens import token_text
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

if TYPE_CHECKING:
    from llguidance import LLTokenizer

Mask = NDArray[np.bool_]  # [vocabulary]
CONSTRAINTS = ("regex", "schema")

_REMEMBERED = 256  # matchers, which is more than the walks in one batch
# Where only one text can follow, llguidance would allow only its usual tokens, and so understate what is allowed.
_ANY_TOKENS = '%llguidance {"no_forcing": true}\n'


@lru_cache(maxsize=8)
def grammar(kind: str, source: str) -> str:
    """The regex or schema in llguidance's language, or an error that says what is wrong with it."""
    from llguidance import LLMatcher, regex_to_lark

    if kind == "regex" and (len(source) - len(source.rstrip("\\"))) % 2:
        raise InputError("regex cannot be used: it ends with a lone backslash")
    rule = f"/{regex_to_lark(source, '')}/" if kind == "regex" else f"%json {source}"
    text = f"{_ANY_TOKENS}start: {rule}"
    failed, messages = LLMatcher.validate_grammar_with_warnings(text)
    if failed:
        raise InputError(f"{kind} cannot be used: {_cause(messages[0])}")
    return text


def _cause(message: str) -> str:
    """The part of llguidance's message that is about the user's text, not about the grammar around it."""
    if "retrieving it failed" in message:
        return "a $ref points outside it, and nothing is ever fetched; copy that part into $defs"
    found = re.search(r"^error: (.*)", message, re.M) or re.search(r"(?:\(in regex\)|JSON schema): (.*)", message)
    cause = found[1] if found else message.partition("\n")[0]
    return cause.replace("Unimplemented keys:", "these keywords are not supported:")[:200]


@lru_cache(maxsize=2)
def _tokenizer(vocabulary: Vocabulary) -> "LLTokenizer":
    from llguidance import LLTokenizer, TokenizerWrapper

    class Pieces:
        tokens, eos_token_id, bos_token_id = list(vocabulary.pieces), vocabulary.end, None
        special_token_ids = sorted({*vocabulary.ends, *vocabulary.specials.values()})

        def __call__(self, text: bytes) -> list[int]:
            return []  # only forcing needs text turned into tokens

    return LLTokenizer(TokenizerWrapper(Pieces()), eos_token=sorted(vocabulary.ends))


class _Matchers:
    """A grammar's state after each recent path, so that a step costs one token, whichever branch it is on."""

    def __init__(self, kind: str, source: str, vocabulary: Vocabulary) -> None:
        from llguidance import LLMatcher

        self._kind, self._vocabulary = kind, vocabulary
        self._start = LLMatcher(_tokenizer(vocabulary), grammar(kind, source), log_level=0)
        self._after: OrderedDict[Ids, LLMatcher] = OrderedDict()
        self._lock = threading.Lock()  # the screen and the model's thread both ask

    def allowed(self, path: Ids) -> Mask:
        if not self._vocabulary.ends.isdisjoint(path):
            raise Blocked(f"the text under the {self._kind} has ended")
        with self._lock:
            known = next((known for known in (path, path[:-1]) if known in self._after), ())
            matcher = self._after.get(known, self._start).deep_copy()
        taken = len(known) + matcher.try_consume_tokens(list(path[len(known) :]))
        if taken < len(path) and not matcher.is_error():
            piece = token_text(self._vocabulary.pieces[path[taken]])
            raise Blocked(f"the text breaks the {self._kind} at {piece!r:.40}, token {taken + 1:,} after the prompt")
        mask = np.frombuffer(matcher.compute_logit_bias(), np.uint8)[: len(self._vocabulary)] > 0
        if matcher.get_error().startswith("NoExtension"):  # no token of this vocabulary can go on
            return np.zeros_like(mask)
        if matcher.is_error():
            raise Blocked(f"the {self._kind} is too complex to follow: {_cause(matcher.get_error())}")
        with self._lock:
            self._after[path] = matcher
            if len(self._after) > _REMEMBERED:
                self._after.popitem(last=False)
        return mask


_matchers = lru_cache(maxsize=4)(_Matchers)


def allowed(kind: str, source: str, context: Context) -> Mask:
    """The tokens after which the text that follows the prompt can still fit. End-of-text is one if it fits now."""
    ids, vocabulary = context.text, context.vocabulary
    if len(ids) < context.prompt_length:
        return np.ones(len(vocabulary), bool)
    first = context.prompt_length or int(ids[:1] == (vocabulary.start,))
    return _matchers(kind, source, vocabulary).allowed(ids[first:])
