"""A log: a file with a response on each line. It is read a line at a time, and only its list is kept."""

import io
import json
import math
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from tokenwalk.engine.inputs.files import MB, Warn
from tokenwalk.engine.storage.formats import replies
from tokenwalk.engine.storage.formats.gateways import refuse_unread_request
from tokenwalk.engine.storage.formats.nested import check_containers
from tokenwalk.engine.storage.formats.registry import LARGEST_IMPORT
from tokenwalk.engine.storage.formats.replies import Response
from tokenwalk.engine.storage.formats.responses import lowest_token, tree_of
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.model import ProgressCallback, silent

LARGEST_LOG = 10_000 * MB
LONGEST_LINE = LARGEST_IMPORT  # characters
_PROBED = 1_000  # lines, which tell a log from any other file
_ENVELOPE_KEYS = {"request", "custom_id"}  # of a pair, and of a batch's line


class Logged(NamedTuple):
    """A response in the list, by the choice that has its least likely token."""

    lowest_logprob: float  # -inf if it is too low for the server to give
    line: int
    text: bytes
    logprob: float | None  # of the whole text
    start: int  # of the least likely token in the text
    length: int

    @property
    def lowest(self) -> bytes:
        return self.text[self.start : self.start + self.length]


@dataclass(frozen=True)
class Log:
    path: Path
    stamp: tuple[int, ...]  # of the file as it was read
    responses: list[Logged]  # the least confident first
    skipped: dict[str, "array[int]"]  # the numbers of the bad lines, by cause

    def is_current(self, path: Path) -> bool:
        """Whether this is the list of that file as it is now."""
        return path == self.path and _stamp(path) == self.stamp


def is_log(path: Path, encoding: str | None) -> bool:
    """Whether a file begins with several responses, where a stream has the chunks of one."""
    if not _stamp(path):  # a pipe can be read only once
        return False
    envelopes, chunks, answered = 0, 0, Counter[int]()
    records = 0  # lines that start an object, whole or not
    for _, line in islice(_lines(path, encoding), _PROBED):
        records += line.startswith("{")
        if not replies.has_response_key(line) and '"response"' not in line:
            continue
        with suppress(InputError):
            record = _record(line)
            envelopes += _is_envelope(record)
            response = _response(record, line)
            chunks += _is_chunk(record, response)
            if not _is_chunk(record, response):
                answered.update(index for index, each in response.choices.items() if each.whole or each.text)
        if envelopes > 1 or max(answered.values(), default=0) > max(chunks, 1):
            return True
    return bool(answered) and not chunks and records > answered.total()  # one response, and a bad line


def read_log(path: Path, encoding: str | None = None, progress: ProgressCallback = silent) -> Log:
    """Return the list of a log's responses. A bad line is noted, and the rest go on."""
    log = Log(path, _stamp(path), [], {})
    for number, line in _lines(path, encoding, progress):
        try:
            log.responses.append(_logged(number, _whole_response(line)))
        except InputError as error:
            log.skipped.setdefault(str(error), array("L")).append(number)
    if not log.responses:
        first = next((f"; on line {lines[0]}, {cause}" for cause, lines in log.skipped.items()), "")
        raise InputError(f"no response in {path} can be listed{first}")
    log.responses.sort()
    return log


def import_line(
    path: Path,
    number: int,
    warn: Warn,
    *,
    prompt: str | None = None,
    request: str | None = None,
    encoding: str | None = None,
    listed: Logged | None = None,
) -> Tree:
    """Return the tree of the response on a line, with the cursor before its least likely token."""
    line = _line(path, number, encoding)
    try:
        response = _whole_response(line)
        if listed and listed != _logged(number, response):
            raise InputError("it has changed since the log was listed")
        if prompt is None and request is None and response.request is None and response.prompt is None:
            refuse_unread_request(_record(line))
        return tree_of(response, warn, prompt=prompt, request=request, before=lowest_token(response))
    except InputError as error:
        raise InputError(f"cannot import line {number} of {path}: ", *error.args) from None


def batch_request(output: Path, number: int | None, requests: Path, encoding: str | None) -> dict[str, Any] | None:
    """Return the request in a batch's input that has the `custom_id` of a line of its output.

    Return None if the two files are not those of a batch.
    """
    if number is None or not (_stamp(output) and _stamp(requests)):
        return None
    wanted, is_batch = None, False
    with suppress(InputError):  # importing the line will say what is wrong with it
        wanted = _record(_line(output, number, encoding)).get("custom_id")
    if wanted is None:
        return None
    for _, line in _lines(requests, encoding):
        with suppress(InputError):
            record = _record(line)
            if record.get("custom_id") == wanted:
                return record
            is_batch |= "custom_id" in record
    if is_batch:
        raise InputError(f"{requests} has no request with the custom_id {wanted!r:.80}")
    return None


def _logged(number: int, response: Response) -> Logged:
    lowest = lowest_token(response)
    pieces, logprobs = zip(*lowest.drawn[lowest.start :], strict=True)
    total = None if None in logprobs or -math.inf in logprobs else math.fsum(logprobs)
    at = lowest.step - lowest.start
    return Logged(lowest.logprob, number, b"".join(pieces), total, sum(map(len, pieces[:at])), len(pieces[at]))


def _whole_response(line: str) -> Response:
    record = _record(line)
    response = _response(record, line)
    if _is_chunk(record, response):
        raise InputError("it is a chunk of a stream, not a whole response")
    return response


def _is_envelope(record: dict[str, Any]) -> bool:
    return "response" in record and bool(record.keys() & _ENVELOPE_KEYS)


def _is_chunk(record: dict[str, Any], response: Response) -> bool:
    return not _is_envelope(record) and any(not (each.finish or each.whole) for each in response.choices.values())


def _response(record: dict[str, Any], line: str) -> Response:
    """Return a line's response. That of a pair may be a stream's chunks in a list, or a text as the server sent it."""
    if replies.is_response(record) and not isinstance(record.get("response"), list):
        response = replies.response_of([(1, record)], has_surrogates=replies.may_have_surrogates(line))
        if response.choices or response.error:
            return response
    inner = record.get("response") or ""
    sent = replies.read_response(inner if isinstance(inner, str) else json.dumps(inner))
    if sent is None:
        raise InputError("it holds no response")
    sent.request = replies.recorded_request(record)
    return sent


def _record(line: str) -> dict[str, Any]:
    if len(line) > LONGEST_LINE:
        raise InputError(f"it is over the limit of {LONGEST_LINE // MB:,} MB for a line")
    check_containers(line)
    try:
        line.encode()
        record = json.loads(line.removesuffix(","))  # the comma of a list that has an item on each line
    except UnicodeError:
        raise InputError("it is in another encoding; save the log as UTF-8, or give `import` its --encoding") from None
    except (ValueError, RecursionError):
        raise InputError("it is not JSON") from None
    if not isinstance(record, dict):
        raise InputError("it holds no response")
    return record


def _line(path: Path, wanted: int, encoding: str | None) -> str:
    last = 0
    for last, line in _lines(path, encoding):
        if last == wanted:
            return line
        if last > wanted:
            raise InputError(f"line {wanted} of {path} is empty")
    raise InputError(f"{path} has no line {wanted}: its last is {last}")


def _lines(path: Path, encoding: str | None, progress: ProgressCallback = silent) -> Iterator[tuple[int, str]]:
    """Yield each line that holds something, with its number. One over the limit is cut just past the limit."""
    try:
        with path.open("rb") as file:
            if (size := path.stat().st_size) > LARGEST_LOG:
                raise InputError(f"{path} is over the limit of {LARGEST_LOG // MB:,} MB for a log")
            text = io.TextIOWrapper(file, encoding or json.detect_encoding(file.peek()), errors="surrogateescape")
            for number in count(1):
                if not (line := text.readline(LONGEST_LINE + 1)):
                    return
                if size:
                    progress("Reading the log", file.tell(), size)
                if len(line) > LONGEST_LINE and not line.endswith("\n"):
                    yield number, line
                    while (line := text.readline(MB)) and not line.endswith("\n"):
                        pass
                elif (line := line.strip().removeprefix("\ufeff")) not in ("", "[", "]"):
                    yield number, line
    except LookupError:
        raise InputError(Option("encoding"), f" must be one such as utf-8 or cp1251, not {encoding!r:.40}") from None
    except UnicodeError as error:
        raise InputError(f"{path} is not text, or is in another encoding: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _stamp(path: Path) -> tuple[int, ...]:
    """Return what changes when a file does, or nothing if the path is no regular file."""
    with suppress(OSError, ValueError):
        if path.is_file():
            status = path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
    return ()
