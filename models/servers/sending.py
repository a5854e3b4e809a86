"""Many requests that cost money: a set number in flight, a pause whenever the server asks, and none once it is down."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import NamedTuple

from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.model import Stop
from tokenwalk.models.servers.api import Api
from tokenwalk.models.servers.dialect import Body
from tokenwalk.models.servers.refusals import Busy, OutOfCredit, Refusal

RETRY_PAUSES = (0.5, 1.0)  # seconds before each further try of a request that failed, as in OpenAI's client
BUSY_PAUSES = (0.5, 2.0, 8.0)  # the same, if the server is busy and names no time
LONGEST_PAUSE = 120.0  # seconds; a server that asks for more gets no further request
MOST_TRIES = 8  # of one request, while the server says when to try again
MOST_OUTAGES = 16  # requests in a row that found the server down or busy, after which no more are sent
_HEARTBEAT = 0.1  # seconds
_MISADDRESSED = (301, 302, 303, 307, 308, 403, 404, 405)  # before any reply, every request would get these statuses
_KEY_REFUSED = 401


@dataclass(eq=False)
class Request:
    body: Body
    # Optional parameters that we add, each with its forms, best first. If the server's error names one by its key
    # here, the request goes again with the next form.
    optional: Mapping[str, Sequence[Body]] = field(default_factory=dict)
    tries: int = 0
    refused: Counter[str] = field(default_factory=Counter)  # for each optional parameter, how many forms have failed


class Answer(NamedTuple):
    request: Request
    result: Body | TokenwalkError


class Sender:
    """Requests start only while `answers` is being read, so whoever stops reading stops the spending."""

    def __init__(self, api: Api, in_flight: int, stop: Stop, warn: Callable[[str], None]) -> None:
        self._api, self._in_flight, self._stop, self._warn = api, in_flight, stop, warn
        self.sent = 0  # requests, each counted once however often it is tried
        self._first = deque[Request]()  # these go before any new one
        self._resting: dict[Request, float] = {}  # those that failed, with the time of their next try
        self._arrivals = SimpleQueue[tuple[Request, Counter[str], Body | Exception]]()
        self._forms: dict[str, int] = {}  # for each optional parameter, the index of the form that brought a reply
        self._flying = self._outages = 0
        self._has_answered = self._has_replied = self._has_dropped = False
        self._resume = 0.0  # when the pause ends
        self._fatal: TokenwalkError | None = None

    @property
    def pause(self) -> float:
        """The seconds until requests go out again."""
        return max(self._resume - time.monotonic(), 0)

    def add(self, request: Request) -> None:
        self._first.append(request)

    def end(self, cause: TokenwalkError) -> None:
        """Send nothing more. If a request then goes unanswered, `answers` raises this after its last answer."""
        self._fatal, self._resume = self._fatal or cause, 0.0

    def answers(self, requests: Iterable[Request]) -> Iterator[Answer | None]:
        """Yield each request's answer as it comes, and None now and then while none does.

        The first request goes alone, so that a wrong key or address costs one request.
        """
        waiting = iter(requests)
        while True:
            self._stop.check()
            if not self._fatal:
                self._start_more(waiting)
            if not self._flying and (self._fatal or not (self._first or self._resting or self._resume)):
                break
            try:
                arrival = self._arrivals.get(timeout=self._time_to_wait())
            except Empty:
                yield None
            else:
                self._flying -= 1
                yield self._settle(*arrival)
        if self._fatal and (self._has_dropped or self._first or self._resting or next(waiting, None)):
            raise self._fatal

    def _time_to_wait(self) -> float:
        now = time.monotonic()
        return min([_HEARTBEAT, *(due - now for due in (self._resume, *self._resting.values()) if due > now)])

    def _start_more(self, waiting: Iterator[Request]) -> None:
        now = time.monotonic()
        for request in [each for each, due in self._resting.items() if due <= now]:
            del self._resting[request]
            self._first.appendleft(request)
        lanes = self._in_flight if self._has_answered else 1
        if self._resume > now:
            return
        self._resume = 0.0
        while self._flying + len(self._resting) < lanes:
            if (ready := self._first.popleft() if self._first else next(waiting, None)) is None:
                return
            self._start(ready)

    def _start(self, request: Request) -> None:
        forms, body = request.refused | Counter(self._forms), dict(request.body)
        for name, ways in request.optional.items():
            body |= ways[min(forms[name], len(ways) - 1)]

        def send() -> None:
            try:
                self._arrivals.put((request, forms, self._api.ask(body)))
            except Exception as error:
                self._arrivals.put((request, forms, error))

        self._flying += 1
        self.sent += not (request.tries or request.refused)
        threading.Thread(target=send, name="server request", daemon=True).start()

    def _settle(self, request: Request, forms: Counter[str], result: Body | Exception) -> Answer | None:
        """Return the request's answer, or None if it is to be sent again or has ended the run."""
        if isinstance(result, dict):
            self._has_answered, self._has_replied, self._outages = True, True, 0
            self._keep_forms(request, forms)
            return Answer(request, result)
        if not isinstance(result, TokenwalkError):
            raise result
        if self._falls_back(request, forms, result):
            self._first.append(request)
            return None
        if self._is_fatal(result):
            self.end(result)
            self._has_dropped = True
            return None
        if self._retries(request, result):
            return None
        self._has_answered = True
        is_outage = isinstance(result, Busy) or not isinstance(result, Refusal) or result.code > 500
        self._outages = self._outages + 1 if is_outage else 0
        if self._outages >= MOST_OUTAGES:
            self.end(TokenwalkError(f"{MOST_OUTAGES} requests in a row failed, so no more were sent: ", *result.args))
        return Answer(request, result)

    def _keep_forms(self, request: Request, forms: Counter[str]) -> None:
        """Later requests start from the forms that have worked."""
        for name, ways in request.optional.items():
            if name not in self._forms and forms[name] and not ways[min(forms[name], len(ways) - 1)]:
                self._warn(f"{self._api.identity.name} refuses the key {name}, so the requests go without it")
            self._forms.setdefault(name, forms[name])

    def _falls_back(self, request: Request, forms: Counter[str], error: TokenwalkError) -> bool:
        """If the error names an optional parameter, move on to its next form.

        A form that has already brought a reply stays, since an error may just quote the whole request.
        """
        text = error.text.lower() if isinstance(error, Refusal) and not isinstance(error, Busy | OutOfCredit) else ""
        for name, ways in request.optional.items():
            if name in text and forms[name] + 1 < len(ways) and self._forms.get(name) != forms[name]:
                request.refused[name] = forms[name] + 1
                return True
        return False

    def _is_fatal(self, error: TokenwalkError) -> bool:
        if not isinstance(error, Refusal):
            return False
        is_misaddressed = error.code in _MISADDRESSED and not self._has_replied
        is_shut_out = isinstance(error, OutOfCredit) or error.code == _KEY_REFUSED or error.pause > LONGEST_PAUSE
        return is_misaddressed or is_shut_out

    def _retries(self, request: Request, error: TokenwalkError) -> bool:
        """Schedule another try, if the request gets one. A rate limit counts all requests, so they all wait for it."""
        if isinstance(error, Refusal) and not error.may_pass:
            return False
        request.tries += 1
        asked = error.pause if isinstance(error, Refusal) else 0
        pauses = [asked] * (MOST_TRIES - 1) if asked else BUSY_PAUSES if isinstance(error, Busy) else RETRY_PAUSES
        if request.tries > len(pauses):
            self._resume = max(self._resume, time.monotonic() + asked)
            return False
        self._resting[request] = due = time.monotonic() + pauses[request.tries - 1]
        if asked or isinstance(error, Busy):
            self._resume = max(self._resume, due)
        return True
