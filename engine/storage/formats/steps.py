"""A recorded choice as steps: its tokens' true bytes, each with only those logprobs and ranks that are certain."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from tokenwalk.engine.inputs.files import Warn
from tokenwalk.engine.storage.formats.replies import RecordedCandidate, RecordedChoice, RecordedPlace
from tokenwalk.models.errors import InputError
from tokenwalk.models.files.tokenizer import spell_name

_UNKNOWN = -9999  # OpenAI's logprob for a token outside its top 20, and vLLM's floor
_LOST = "\ufffd".encode()  # stands for a byte of a split character
_NOT_ASCII = bytes(range(0x80, 0x100))


class RecordedToken(NamedTuple):
    piece: bytes
    twin: Hashable = 0  # tells apart tokens that look alike


class RecordedStep(NamedTuple):
    """A token of a choice, with the logprobs and ranks that are known in its place."""

    token: RecordedToken
    known: dict[RecordedToken, tuple[float, int | None]]


class _Listed(NamedTuple):
    logprob: float
    piece: bytes
    id: int | None


class _Drawn(NamedTuple):
    """A stretch of the text. It is one token if it has a logprob."""

    piece: bytes
    logprob: float | None = None
    id: int | None = None
    listed: tuple[_Listed, ...] = ()  # in the response's order


def choice_steps(choice: RecordedChoice, warn: Warn, *, cuts_names: bool) -> list[RecordedStep]:
    text = choice.text
    tokens = _without_drafts(_from_raw_names([_drawn(entry) for entry in choice.entries], text))
    if any(each.id is not None for each in tokens):
        tokens = list(_split_by_ids(tokens, text))
    elif cuts_names:
        tokens = [part for each in tokens for part in _split_by_logprob(each)]
    widest = max((len(each.listed) for each in tokens), default=0)
    drawn_first = all(each.listed[0][:2] == (each.logprob, each.piece) for each in tokens if each.listed)
    # llama-cpp-python adds the drawn token to the end of a list that lacks it, which is then the longer for it.
    longer = [each for each in tokens if len(each.listed) == widest]
    appended = 0 < len(longer) < len(tokens) and all(
        each.listed[-1][:2] == (each.logprob, each.piece) for each in longer
    )
    always_listed = choice.keyed or (not cuts_names and (appended or (choice.chat and drawn_first)))
    steps, at = list[RecordedStep](), 0
    for each in tokens:
        piece = _restored(each.piece, text, at)
        forced = always_listed and each.id is None and len(each.listed) == widest
        steps.append(_step(each, piece, forced=forced, cuts_names=cuts_names))
        at += len(piece)
    return _held_to_text(steps, text, warn)


def drawn_logprobs(choice: RecordedChoice, *, cuts_names: bool) -> list[tuple[bytes, float | None]]:
    """Return each step's bytes and logprob. That is None if unknown, and -inf if too low for the server to give."""
    entries = choice.entries
    drawn = [(_piece(entry), entry.logprob) for entry in entries]
    is_exact = not cuts_names and all(
        entry.id is None
        and (entry.logprob is not None and entry.logprob > _UNKNOWN)
        and (entry.logprob != 0 or entry.top_logprobs)
        for entry in entries
    )
    if is_exact and b"".join(piece for piece, _ in drawn) == choice.text:  # then the alternatives change nothing
        return [(piece, min(logprob or 0.0, 0.0)) for piece, logprob in drawn]
    too_low = {piece for piece, logprob in drawn if logprob is not None and logprob <= _UNKNOWN}
    return [
        (token.piece, known[token][0] if token in known else -math.inf if token.piece in too_low else None)
        for token, known in choice_steps(choice, lambda _: None, cuts_names=cuts_names)
    ]


def _drawn(entry: RecordedPlace) -> _Drawn:
    listed = (
        _Listed(each.logprob, _piece(each), each.id) for each in entry.top_logprobs or [] if each.logprob is not None
    )
    return _Drawn(_piece(entry), entry.logprob, entry.id, tuple(listed))


def _piece(candidate: RecordedCandidate) -> bytes:
    text = candidate.token or ""
    if text.startswith("token_id:") and bytes(candidate.bytes or text.encode()) == text.encode():
        raise InputError('it names tokens only by id: the request needs "return_tokens_as_token_ids": false')
    if candidate.bytes is not None and (_LOST not in bytes(candidate.bytes) or not text):
        return bytes(candidate.bytes)
    if text.startswith("bytes:"):
        spelled = text.removeprefix("bytes:").encode()
        return re.sub(rb"\\x([0-9a-f]{2})", lambda escape: bytes.fromhex(escape[1].decode()), spelled)
    return text.encode()


def _from_raw_names(tokens: list[_Drawn], text: bytes) -> list[_Drawn]:
    """Turn a vocabulary's own names, such as `Ġtime` or `▁time`, into bytes, if the text shows them to be such."""
    names = {token.piece for token in tokens} | {each.piece for token in tokens for each in token.listed}
    if any(b" " in name for name in names):  # no vocabulary writes a space as itself
        return tokens
    misspelt = text.strip() not in b"".join(each.piece for each in tokens)
    for byte_level, space in ((True, "Ġ"), (False, "▁")):
        pieces = {name: spell_name(name.decode(errors="replace"), byte_level) for name in names}
        has_spaces = any(name.startswith(space.encode()) for name in names)
        if (misspelt or has_spaces) and text.strip() in b"".join(pieces[each.piece] for each in tokens):
            return [
                token._replace(
                    piece=pieces[token.piece],
                    listed=tuple(each._replace(piece=pieces[each.piece]) for each in token.listed),
                )
                for token in tokens
            ]
    return tokens


def _without_drafts(tokens: list[_Drawn]) -> list[_Drawn]:
    """llama-server gives a token that it accepted from a draft a logprob of 0 and no list, whatever its true figure."""
    has_lists = any(each.listed or each.id is not None for each in tokens)
    return [
        each._replace(logprob=None) if has_lists and each.logprob == 0 and not each.listed else each for each in tokens
    ]


def _split_by_ids(tokens: list[_Drawn], text: bytes) -> Iterator[_Drawn]:
    """Give llama-server's tokens their own bytes, in place of the text that was sent with each.

    It holds back what may begin a stop string, and sends that with a later token. Of a split character it records only
    the last token. Its lists have each id's true bytes.
    """
    pieces = {each.id: each.piece for token in tokens for each in token.listed if each.id is not None}
    start = at = 0
    for end, token in enumerate(tokens, 1):
        if token.piece or end == len(tokens):
            yield from _share_out(token.piece or text[at:], tokens[start:end], pieces)
            start, at = end, at + len(token.piece)


def _share_out(sent: bytes, tokens: list[_Drawn], pieces: dict[int, bytes]) -> list[_Drawn]:
    """Divide a text among the tokens that made it. What cannot be placed has no figures."""
    own = [None if each.id is None else pieces.get(each.id) for each in tokens]
    first, last = 0, len(tokens)
    while first < last and (piece := own[last - 1]) is not None and sent.endswith(piece):
        sent, last = sent.removesuffix(piece), last - 1
    while first < last and (piece := own[first]) is not None and sent.startswith(piece):
        sent, first = sent.removeprefix(piece), first + 1
    spelled = [each._replace(piece=piece or b"") for each, piece in zip(tokens, own, strict=True)]
    if (
        first < last
        and None not in own[first:last]
        and b"".join(each.piece for each in spelled[first:last]).startswith(sent)
    ):
        return spelled  # a stop string cut them short
    if last - first == 1 and not _ends_split_character(tokens[first]):
        middle = [tokens[first]._replace(piece=sent)]
    else:
        middle = [_Drawn(sent)] if sent else []
    return spelled[:first] + middle + spelled[last:]


def _ends_split_character(token: _Drawn) -> bool:
    """Whether the likeliest candidate continues a character that the token's own text holds whole."""
    likeliest = max(token.listed, key=lambda each: each.logprob).piece if token.listed else b""
    inside = b"\x80" <= likeliest[:1] < b"\xc0" or likeliest.startswith(_LOST)
    return (
        inside and not token.piece.isascii() and _LOST not in token.piece and not b"\x80" <= token.piece[:1] < b"\xc0"
    )


def _split_by_logprob(token: _Drawn) -> list[_Drawn]:
    """Ollama passes on llama-server's joined texts without ids, so only the logprob tells which token was drawn."""
    same = [each.piece for each in token.listed if each.logprob == token.logprob]
    if token.piece in same:
        return [token]
    if own := next((piece for piece in same if piece and token.piece.endswith(piece)), None):
        return [_Drawn(token.piece.removesuffix(own)), token._replace(piece=own)]
    return [_Drawn(token.piece)] if same or _ends_split_character(token) else [token]


def _restored(piece: bytes, text: bytes, at: int) -> bytes:
    """Return a token's bytes, with those that it lost of a split character taken from the text."""
    if _LOST not in piece or text.startswith(piece, at):
        return piece
    found = re.compile(b"[\x80-\xff]".join(map(re.escape, piece.split(_LOST)))).match(text, at)
    return found[0] if found else piece


def _step(token: _Drawn, piece: bytes, *, forced: bool, cuts_names: bool) -> RecordedStep:
    """With `forced`, the least likely of the list may be there only because it was drawn."""
    listed = sorted(token.listed, key=lambda each: -each.logprob)
    drawn = RecordedToken(piece, token.id or 0)
    doubtful = _cut_names(listed) if cuts_names else set()
    vague = not token.piece or _LOST in token.piece or token.piece in doubtful
    known: dict[RecordedToken, tuple[float, int | None]] = {}
    met: Counter[bytes] = Counter()
    for rank, (logprob, name, id) in enumerate(listed, 1):
        if (name, id) == (token.piece, token.id) and drawn not in known and (not vague or logprob == token.logprob):
            candidate = drawn
        elif name in doubtful:
            continue
        else:
            met[name] += 1
            candidate = RecordedToken(name, id if id is not None else met[name] - (name != piece))
        if logprob > _UNKNOWN:
            known[candidate] = (min(logprob, 0.0), rank)
    if token.logprob is not None and token.logprob > _UNKNOWN:
        rank_drawn = known.get(drawn, (0, None))[1]
        unseen = 1 - sum(math.exp(logprob) for logprob, _ in known.values())
        may_be_lower = forced and rank_drawn == len(listed) and unseen > math.exp(token.logprob)
        known[drawn] = (min(token.logprob, 0.0), None if may_be_lower else rank_drawn)
    return RecordedStep(drawn, known)


def _cut_names(listed: list[_Listed]) -> set[bytes]:
    """Return the names that Ollama may have given to a control token, or to a token that ends inside a character."""
    counts = Counter(each.piece for each in listed)
    return {b"", b" "} | {name for name, count in counts.items() if count > 1 and _LOST not in name}


def _held_to_text(steps: list[RecordedStep], text: bytes, warn: Warn) -> list[RecordedStep]:
    """Return steps that spell the response's text. They may also hold thinking, a stop string and end-of-text."""
    spelled = b"".join(step.token.piece for step in steps)
    if text.startswith(spelled):
        return steps if text == spelled else [*steps, RecordedStep(RecordedToken(text[len(spelled) :]), {})]
    if text.strip() in spelled:
        return steps
    if _LOST in spelled and text.translate(None, _NOT_ASCII).strip() in spelled.translate(None, _NOT_ASCII):
        warn("the recorded tokens have lost the bytes of a split character, which shows as \ufffd")
        return steps
    at = count = 0
    while text.startswith(steps[count].token.piece, at):
        at, count = at + len(steps[count].token.piece), count + 1
    warn(f"the recorded tokens do not spell the response's text, so it has no figures from token {count + 1} on")
    return [*steps[:count], RecordedStep(RecordedToken(text[at:]), {})]
