"""A recorded API response as a tree, which holds the recording as its model."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec

from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.inputs.conversations import from_responses
from tokenwalk.engine.inputs.files import Warn
from tokenwalk.engine.inputs.messages import read_chat
from tokenwalk.engine.inputs.requests import request_body, request_settings
from tokenwalk.engine.sampling.keywords import sampler_from
from tokenwalk.engine.sampling.sampler import Sampler, random_seed
from tokenwalk.engine.storage.formats.replies import RecordedChoice, Response, read_response, snake_case
from tokenwalk.engine.storage.formats.steps import RecordedStep, RecordedToken, choice_steps, drawn_logprobs
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.recording import END, Known, Place, RecordedModel, Recording
from tokenwalk.models.text.chat import Chat

_SPECIAL = re.compile(rb"|<.+>")
_PROMPT_KEYS = ("messages", "prompt", "input", "instructions", "system", "raw", "tools")
_GEMINI_SETTINGS = {"stop_sequences": "stop", "max_output_tokens": "max_tokens"} | {
    name: name for name in ("temperature", "top_k", "top_p", "seed", "presence_penalty", "frequency_penalty")
}


class Lowest(NamedTuple):
    """A response's least likely token, in its choice."""

    logprob: float  # -inf if it is too low for the server to give
    choice: int  # its place among the usable choices
    step: int
    drawn: list[tuple[bytes, float | None]]  # that choice's steps
    start: int  # the first of them that is no echo of the prompt


def read(text: str, warn: Warn, *, prompt: str | None = None, request: str | None = None) -> Tree | None:
    """Return a response's tree, or None if the text is no response. `request` is the JSON that asked for it."""
    response = read_response(text)
    return None if response is None else tree_of(response, warn, prompt=prompt, request=request)


def lowest_token(response: Response) -> Lowest:
    """Return the least likely token that any choice drew. Of equals it is the first."""
    choices = _usable_choices(response, lambda _: None)
    paths = [drawn_logprobs(choice, cuts_names=response.cuts_names) for choice in choices]
    start = _echoed(response, choices, {path[0][0] for path in paths})
    known = [
        (logprob, choice, step)
        for choice, path in enumerate(paths)
        for step, (_, logprob) in enumerate(path[start:], start)
        if logprob is not None
    ]
    if not known:
        raise InputError("no token of its reply has a logprob that is certain")
    logprob, choice, step = min(known)
    return Lowest(logprob, choice, step, paths[choice], start)


def tree_of(
    response: Response,
    warn: Warn,
    *,
    prompt: str | None = None,
    request: str | None = None,
    before: Lowest | None = None,
) -> Tree:
    """Return a response's tree. Its cursor is where the reply begins, or `before` a token."""
    choices = _usable_choices(response, warn)
    asked: str | Chat | None = response.prompt if prompt is None else prompt
    settings: Mapping[str, Any] = {}
    if prompt is None and request is None and response.request:
        request = _usable_request(response.request, response.templated, warn)
    if request is not None:
        asked, settings = _read_request(request, response.templated)
    paths = [choice_steps(choice, warn, cuts_names=response.cuts_names) for choice in choices]
    opening: list[RecordedStep] = []
    if length := _echoed(response, choices, {path[0].token.piece for path in paths}):
        if asked is not None:
            warn("the response holds its own prompt, which is used")
        asked = None
    else:
        words = re.findall(r" ?\S+|\s", _written(asked) if isinstance(asked, Chat) else asked or "") or [""]
        opening = [RecordedStep(RecordedToken(word.encode(errors="replace")), {}) for word in words]
        paths, length = [opening + path for path in paths], len(opening)
        _check_one_prompt([path[length] for path in paths])
    ends = {path[-1].token for path, choice in zip(paths, choices, strict=True) if _ends_text(path[-1].token, choice)}
    recording, routes = _record(paths, ends)
    recording.chat = asked if isinstance(asked, Chat) else None
    name = "".join(filter(str.isprintable, response.model))[-100:] or "response"
    tree, nodes = _grow(RecordedModel(name, recording.source()), recording, length)
    if before:
        route = routes[before.choice]
        tree.move(nodes[route[-1]])  # so that the way forward is this choice
        tree.move(nodes[route[len(opening) + before.step - 1]])
    tree.settle()
    _take_settings(tree, settings, warn)
    return tree


def _echoed(response: Response, choices: list[RecordedChoice], firsts: set[bytes]) -> int:
    """Return how many of a choice's tokens echo its prompt. `firsts` are the tokens that the choices begin with."""
    first = choices[0].entries[0]
    if not choices[0].keyed or first.logprob is not None or first.top_logprobs:
        return 0
    return 1 if len(firsts) > 1 else response.prompt_tokens or 1


def _usable_choices(response: Response, warn: Warn) -> list[RecordedChoice]:
    """Return the choices that have logprobs, and then those that have only text."""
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
        warn(f"{len(every) - len(choices)} of its {len(every)} choices have no logprobs, so their text has no figures")
    if not any(entry.top_logprobs for choice in choices for entry in choice.entries):
        warn(f"the response lists no alternatives: for those, its request needs {choices[0].option}")
    return choices + [choice for choice in every if choice.text and not choice.entries]


def _usable_request(recorded: dict[str, Any], templated: bool, warn: Warn) -> str | None:
    """Return a recorded request, or its prompt alone, or None. What cannot be used must not hide the response."""
    body, fault = request_body(_from_gemini(recorded)), ""
    for kept in (body, {key: body[key] for key in _PROMPT_KEYS if key in body}):
        try:
            _sampler_and_length(_read_request(json.dumps(kept), templated)[1], 0)
        except InputError as error:
            fault = str(error.args[-1]).removeprefix(": ")
        else:
            if fault:
                warn(f"the request's settings are left out: {fault}")
            return json.dumps(kept)
    warn(f"the request is left out: {fault}")
    return None


def _from_gemini(request: dict[str, Any]) -> dict[str, Any]:
    """Return a request for Gemini that holds only text in OpenAI's spelling, and any other request as it is."""
    if "contents" not in request:
        return request
    body = snake_case(request)
    system = body.get("system_instruction")
    try:
        turns = ([system | {"role": "system"}] if system else []) + body["contents"]
        messages = [
            {
                "role": "assistant" if turn.get("role") == "model" else turn.get("role", "user"),
                "content": "".join(part["text"] for part in turn["parts"]),
            }
            for turn in turns
        ]
        config = body.get("generation_config") or {}
        return {"messages": messages} | {
            ours: config[name] for name, ours in _GEMINI_SETTINGS.items() if name in config
        }
    except (TypeError, KeyError, AttributeError):
        return request


def _read_request(request: str, templated: bool) -> tuple[str | Chat, Mapping[str, Any]]:
    """Return the prompt or the conversation in a request's body, and its settings."""
    with _in_request():
        document = msgspec.json.decode(request, type=dict[str, Any] | list[Any])
        body = request_body(_from_gemini(document)) if isinstance(document, dict) else {"messages": document}
        match body:
            case {"messages": _}:
                pass
            case {"prompt": str(prompt) | [str(prompt)]}:
                if not templated or body.get("raw"):
                    return prompt, request_settings(body)
                body["messages"] = [{"role": "user", "content": prompt}]
            case {"input": str() | list()}:
                body = from_responses(body)
            case _:
                raise InputError('it has no "messages", no "input", and no "prompt" that is one text')
        chat = read_chat(body)
        return chat, chat.settings


def _take_settings(tree: Tree, settings: Mapping[str, Any], warn: Warn) -> None:
    """Give the tree the request's sampler, stops and length."""
    if "logit_bias" in settings:
        warn("the request's logit_bias is left out, as it names the model's ids and a recording has its own")
    tree.sampler, tree.max_tokens = _sampler_and_length(settings, tree.sampler.seed)
    tree.stops = tuple(settings.get("stop", ()))


def _sampler_and_length(settings: Mapping[str, Any], seed: int) -> tuple[Sampler, int | None]:
    keywords = {key: value for key, value in settings.items() if key not in ("stop", "max_tokens", "logit_bias")}
    with _in_request():
        length = settings.get("max_tokens")
        if length is not None and not (isinstance(length, int) and 0 <= length <= 2**53):
            raise InputError(f"max_tokens must be a whole number of tokens, not {length!r:.40}")
        return sampler_from({"seed": seed} | keywords), length or None


@contextmanager
def _in_request() -> Iterator[None]:
    try:
        yield
    except (InputError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(Option("request"), f": {error}") from None


def _written(chat: Chat) -> str:
    """Return the turns as labelled text, since a response does not tell its template."""
    turns = "\n\n".join(f"{message['role']}:\n{message['content']}" for message in chat.messages)
    return turns if chat.open else f"{turns}\n\nassistant:\n"


def _ends_text(last: RecordedToken, choice: RecordedChoice) -> bool:
    hidden = not last.piece or not choice.text.endswith(last.piece)
    return choice.finish == "stop" and hidden and bool(_SPECIAL.fullmatch(last.piece))


def _check_one_prompt(firsts: list[RecordedStep]) -> None:
    """The choices of a batch of prompts look like those of one, except that they begin with other candidates."""
    best = [max(step.known.items(), key=lambda each: each[1][0]) for step in firsts if len(step.known) > 1]
    for token, (logprob, _) in best[1:]:
        if abs(math.exp(logprob) - math.exp(best[0][1][0])) > 0.1 or token not in firsts[0].known:
            raise InputError("its choices answer different prompts, and it does not echo them")


def _record(paths: list[list[RecordedStep]], ends: set[RecordedToken]) -> tuple[Recording, list[list[int]]]:
    """Return the recording, and each path as indices of its places."""
    end = min(ends, key=repr, default=RecordedToken(b"", "end"))
    ids, indices = {end: END}, dict[tuple[int, int], int]()
    places: list[Place] = []
    routes: list[list[int]] = []
    for path in paths:
        index = -1
        routes.append([])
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
            routes[-1].append(index)
    return Recording([end.piece or b"<end>", *(token.piece for token in list(ids)[1:])], places), routes


def _grow(model: RecordedModel, recording: Recording, prompt_length: int) -> tuple[Tree, dict[int, Node]]:
    """Return the recording's tree, and the node of each place."""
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
    return tree, nodes
