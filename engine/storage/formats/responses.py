"""A recorded API response as a tree, which holds the recording as its model."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import msgspec

from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.sampling.sampler import Sampler, random_seed
from tokenwalk.engine.storage.formats.replies import Candidate, Choice, Entry, Response, read_response
from tokenwalk.engine.text.files import Warn
from tokenwalk.engine.text.messages import read_chat
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.recording import END, Known, Place, RecordedModel, Recording
from tokenwalk.models.text.chat import Chat

_UNKNOWN = -9999  # OpenAI's logprob for a token outside its top 20, and vLLM's floor
_LOST = "\ufffd".encode()  # stands for a byte of a split character
_SPECIAL = re.compile(rb"|<.+>")


class _Token(NamedTuple):
    piece: bytes
    twin: Hashable = 0  # tells apart tokens that look alike


class _Step(NamedTuple):
    """A token of a choice, with the logprobs and ranks that are known in its place."""

    token: _Token
    known: dict[_Token, tuple[float, int | None]]


def read(text: str, warn: Warn, *, prompt: str | None = None, request: str | None = None) -> Tree | None:
    """None if the text is no response. `request` is the JSON that asked for it."""
    if (response := read_response(text)) is None:
        return None
    choices = _with_logprobs(response, warn)
    asked: str | Chat | None = response.prompt if prompt is None else prompt
    if request is not None:
        asked = _asked(request, response.templated)
    paths = [_steps(choice, warn) for choice in choices]
    first = choices[0].entries[0]
    if choices[0].keyed and first.logprob is None and not first.top_logprobs:  # it echoes its prompt
        if asked is not None:
            warn("the response holds its own prompt, which is used")
        several = len({path[0].token for path in paths}) > 1
        asked, length = None, 1 if several else response.prompt_tokens or 1
    else:
        words = re.findall(r" ?\S+|\s", _written(asked) if isinstance(asked, Chat) else asked or "") or [""]
        opening = [_Step(_Token(word.encode(errors="replace")), {}) for word in words]
        paths, length = [opening + path for path in paths], len(opening)
        _check_one_prompt([path[length] for path in paths])
    ends = {path[-1].token for path, choice in zip(paths, choices, strict=True) if _ends_text(path[-1].token, choice)}
    recording = _record(paths, ends)
    recording.chat = asked if isinstance(asked, Chat) else None
    name = "".join(filter(str.isprintable, response.model))[-100:] or "response"
    return _grow(RecordedModel(name, recording.source()), recording, length)


def _with_logprobs(response: Response, warn: Warn) -> list[Choice]:
    every = [choice for _, choice in sorted(response.choices.items())]
    choices = [choice for choice in every if choice.entries]
    if not choices:
        if response.error:
            raise InputError(f"the server answered with an error: {response.error!r:.200}")
        if not any(text for choice in every for text in choice.texts):
            raise InputError("the response holds no text with logprobs")
        raise InputError(f"the response has no logprobs: its request needs {every[0].option}")
    if response.error or not all(choice.finish for choice in choices):
        why = f" by the error {response.error!r:.200}" if response.error else ""
        warn(f"the stream is cut short{why}; the tree has what came")
    if len(choices) < len(every):
        warn(f"{len(every) - len(choices)} of its {len(every)} choices have no logprobs, and are left out")
    if not any(entry.top_logprobs for choice in choices for entry in choice.entries):
        warn(f"the response lists no alternatives: for those, its request needs {choices[0].option}")
    return choices


def _asked(request: str, templated: bool) -> str | Chat:
    """The prompt or the conversation in a request's body."""
    try:
        body = msgspec.json.decode(request, type=dict[str, Any] | list[Any])
        if isinstance(body, list) or "messages" in body:
            return read_chat(body)
        match body.get("prompt"), body.get("input"):
            case (str(prompt), _) | ([str(prompt)], _):
                if not templated or body.get("raw"):
                    return prompt
                return read_chat({"messages": [{"role": "user", "content": prompt}], "system": body.get("system")})
            case _, str() | list() as given:
                turns = [{"role": "user", "content": given}] if isinstance(given, str) else given
                return read_chat({"messages": turns, "system": body.get("instructions")})
        raise InputError('it has no "messages", no "input", and no "prompt" that is one text')
    except (InputError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(Option("request"), f": {error}") from None


def _written(chat: Chat) -> str:
    """A response does not tell its template, so the turns are only labelled."""
    turns = "\n\n".join(f"{message['role']}:\n{message['content']}" for message in chat.messages)
    return turns if chat.open else f"{turns}\n\nassistant:\n"


def _piece(candidate: Candidate) -> bytes:
    text = candidate.token or ""
    if candidate.bytes is not None and (_LOST not in bytes(candidate.bytes) or not text):
        return bytes(candidate.bytes)
    if text.startswith("token_id:"):
        raise InputError('it names tokens only by id: the request needs "return_tokens_as_token_ids": false')
    if text.startswith("bytes:"):
        spelled = text.removeprefix("bytes:").encode(errors="replace")
        return re.sub(rb"\\x([0-9a-f]{2})", lambda escape: bytes.fromhex(escape[1].decode()), spelled)
    return text.encode(errors="replace")


def _steps(choice: Choice, warn: Warn) -> list[_Step]:
    text, at, steps = "".join(choice.texts).encode(errors="replace"), 0, list[_Step]()
    widest = max(len(entry.top_logprobs or []) for entry in choice.entries)
    for entry in choice.entries:
        piece = _piece(entry)
        if _LOST in piece and not text.startswith(piece, at):  # the text has the bytes that the token lost
            pattern = b"[\x80-\xff]".join(map(re.escape, piece.split(_LOST)))
            piece = found[0] if (found := re.compile(pattern).match(text, at)) else piece
        steps += _place(entry, piece, appended=choice.keyed and len(entry.top_logprobs or []) == widest)
        at += len(piece)
    spelled = b"".join(step.token.piece for step in steps)
    if text.startswith(spelled) and text != spelled:
        steps.append(_Step(_Token(text[len(spelled) :]), {}))
    elif text.strip() not in spelled:  # the tokens may also hold thinking, a stop string and end-of-text
        warn("the recorded tokens do not spell the response's text; the tree has the tokens")
    return steps


def _place(entry: Entry, piece: bytes, *, appended: bool) -> Iterator[_Step]:
    """With `appended`, the least likely of the list may be there only because it was drawn."""
    listed = sorted(
        ((each.logprob, _piece(each), each.id) for each in entry.top_logprobs or [] if each.logprob is not None),
        key=lambda each: -each[0],
    )
    if listed and _inside_character(listed[0][1]) and not _inside_character(piece) and entry.id is not None:
        # llama-server gives a split character as one entry, whose figures are those of its last token.
        last = next((own for _, own, id in listed if id == entry.id and piece.endswith(own)), b"")
        yield _Step(_Token(piece.removesuffix(last)), {})
        if not last:
            return
        piece = last
    drawn, named = _Token(piece, entry.id or 0), _piece(entry) if entry.id is None else piece
    vague = not named or _LOST in named
    known: dict[_Token, tuple[float, int | None]] = {}
    met: Counter[bytes] = Counter()
    for rank, (logprob, own, id) in enumerate(listed, 1):
        if own == named and id == entry.id and drawn not in known and (not vague or logprob == entry.logprob):
            token = drawn
        else:
            met[own] += 1
            token = _Token(own, (id or 0) if id is not None else met[own] - (own != piece))
        if logprob > _UNKNOWN:
            known[token] = (min(logprob, 0.0), rank)
    if entry.logprob is not None and entry.logprob > _UNKNOWN:
        rank_drawn = known.get(drawn, (0, None))[1]
        unseen = 1 - sum(math.exp(logprob) for logprob, _ in known.values())
        doubtful = appended and rank_drawn == len(listed) and unseen > math.exp(entry.logprob)
        known[drawn] = (min(entry.logprob, 0.0), None if doubtful else rank_drawn)
    yield _Step(drawn, known)


def _inside_character(piece: bytes) -> bool:
    return b"\x80" <= piece[:1] < b"\xc0"


def _ends_text(last: _Token, choice: Choice) -> bool:
    text = "".join(choice.texts).encode(errors="replace")
    hidden = not last.piece or not text.endswith(last.piece)
    return choice.finish == "stop" and hidden and bool(_SPECIAL.fullmatch(last.piece))


def _check_one_prompt(firsts: list[_Step]) -> None:
    """The choices of a batch of prompts look like those of one, except that they begin with other candidates."""
    best = [max(step.known.items(), key=lambda each: each[1][0]) for step in firsts if len(step.known) > 1]
    for token, (logprob, _) in best[1:]:
        if abs(math.exp(logprob) - math.exp(best[0][1][0])) > 0.1 or token not in firsts[0].known:
            raise InputError("its choices answer different prompts, and it does not echo them")


def _record(paths: list[list[_Step]], ends: set[_Token]) -> Recording:
    end = min(ends, key=repr, default=_Token(b"", "end"))
    ids, indices = {end: END}, dict[tuple[int, int], int]()
    places: list[Place] = []
    for path in paths:
        index = -1
        for token, known in path:
            if index >= 0:  # where choices share a place, the first one's figures stand
                have = {each.token for each in places[index].candidates}
                for other, (logprob, rank) in known.items():
                    if (id := ids.setdefault(other, len(ids))) not in have and (other == token or not have):
                        places[index].candidates.append(Known(id, logprob, None if have else rank))
            key = (index, ids.setdefault(token, len(ids)))
            if key not in indices:
                indices[key] = len(places)
                places.append(Place(*key, []))
            index = indices[key]
    return Recording([end.piece or b"<end>", *(token.piece for token in list(ids)[1:])], places)


def _grow(model: RecordedModel, recording: Recording, prompt_length: int) -> Tree:
    tree = Tree(model.identity, Sampler(seed=random_seed()))
    tree.bind(model.identity, model.vocabulary)
    nodes = {-1: tree.root}
    for index, place in enumerate(recording.places):
        parent = nodes[place.parent]
        node = nodes[index] = tree.add(parent, place.token, "prompt" if parent.depth < prompt_length else "drawn")
        candidates = recording.places[place.parent].candidates if parent.parent else []
        known = next((each for each in candidates if each.token == place.token), None)
        tree.note(node, Figures(known.logprob, known.rank, None) if known else Figures(None, None, None))
    tree.move(tree.line.nodes[min(prompt_length, len(tree.line)) - 1])  # where the response begins
    tree.settle()
    return tree
