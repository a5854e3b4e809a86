"""JSON over HTTP with one server: its key, time-outs, retries, and the words for what goes wrong."""

import ipaddress
import math
import re
import threading
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

import httpx2
import msgspec

from tokenwalk.models.errors import InputError, Option, TokenwalkError, reason
from tokenwalk.models.model import Stopped
from tokenwalk.models.servers.refusals import HIDDEN_KEY, Busy, OutOfCredit, Refusal, Unfamiliar, reason_in

CONNECT_SECONDS = 5.0
REPLY_SECONDS = 15.0
PREDICT_SECONDS = 120.0  # a large model can take this long to load, or over a new prompt
PAUSES = (0.25, 0.5, 1.0)  # seconds before each further try of a busy server
LONGEST_PAUSE = 2.0  # seconds; a server that asks for more is not tried again unasked
LARGEST_REPLY = 32 << 20  # bytes
LONGEST_QUOTE = 160  # characters of the server's own words in a message
_TELLING = 6  # this many characters of the key in a row count as the key, in an error
_TELLING_IN_REPLY = 12  # and this many in a reply, where a false match would change a verdict

Reply = TypeVar("Reply")


class Transport:
    """Safe to share between threads. Requests are repeated, so they must change nothing on the server."""

    def __init__(self, url: str, key: str | None) -> None:
        _check_url(url)
        self.url = url
        self.busy_phrases: tuple[str, ...] = ()  # an error that holds one is treated like HTTP 503
        self._key = key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError("TOKENWALK_API_KEY has a character that is not printable ASCII")
        try:
            self._client = httpx2.Client(
                base_url=url,
                headers={"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {key}"} if key else {}),
                follow_redirects=False,  # a redirect would show the key and the text to someone else
                trust_env=not _is_loopback(url),  # for the proxy variables; a proxy cannot reach this machine's ports
                verify=httpx2.create_ssl_context() if url.lower().startswith("https") else True,  # by SSL_CERT_FILE
                limits=httpx2.Limits(max_connections=None),  # abandoned requests must not hold up new ones
            )
        except OSError as error:
            raise InputError(f"the certificates in SSL_CERT_FILE cannot be read: {reason(error)}") from None
        except (ValueError, ImportError, httpx2.InvalidURL):  # its words may hold the proxy's password
            raise InputError("HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must be an http:// or https:// URL") from None

    def ask(
        self,
        path: str,
        shape: type[Reply],
        body: Mapping[str, Any] | None = None,
        *,
        slow: bool = False,
        abandoned: threading.Event | None = None,
    ) -> Reply:
        """GET, or POST if there is a `body`. `slow` is for the model's work. Setting `abandoned` ends the retries."""
        seconds = PREDICT_SECONDS if slow else REPLY_SECONDS
        if abandoned and abandoned.is_set():
            raise Stopped
        for pause in PAUSES:
            try:
                return self.ask_once(path, shape, body, seconds)
            except Busy as busy:
                if busy.pause > LONGEST_PAUSE:
                    raise
                if (abandoned or threading.Event()).wait(max(pause, busy.pause)):
                    raise Stopped from None
        return self.ask_once(path, shape, body, seconds)

    def malformed(self, path: str, fault: str) -> Unfamiliar:
        return Unfamiliar(f"{self.url} gave a reply to {path} that cannot be read{self.quote(fault)}")

    def ask_once(self, path: str, shape: type[Reply], body: Mapping[str, Any] | None, seconds: float) -> Reply:
        """As `ask`, but a busy server is the caller's to try again."""
        try:
            response, content = self._exchange(path, body, seconds)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            cause = self.quote(re.sub(r"^\[Errno -?\d+\] ", "", reason(error)))
            is_untrusted = "CERTIFICATE_VERIFY_FAILED" in reason(error)
            advice = "SSL_CERT_FILE can name the certificate to trust" if is_untrusted else "is the server running?"
            raise TokenwalkError(f"cannot reach {self.url}{cause}; {advice}") from None
        except httpx2.ProxyError as error:
            raise TokenwalkError(f"the proxy does not reach {self.url}{self.quote(reason(error))}") from None
        except httpx2.TimeoutException:
            raise TokenwalkError(f"{self.url} did not answer within {seconds:g} s") from None
        except httpx2.HTTPError:  # also what a kept connection gives if the server has just closed it
            raise Busy(f"{self.url} broke off its reply; has the server stopped?") from None
        text = content.decode(errors="replace")
        if response.status_code != 200:
            refusal = self._refusal(path, response, text)
            refusal.code, refusal.text, refusal.pause = response.status_code, text, _pause_in(response.headers)
            refusal.may_pass = refusal.may_pass or _is_worth_retrying(response)
            raise refusal
        try:
            return msgspec.json.decode(text, type=shape)
        except (msgspec.DecodeError, RecursionError) as error:
            raise self.malformed(path, str(error)) from None

    def _exchange(self, path: str, body: Mapping[str, Any] | None, seconds: float) -> tuple[httpx2.Response, bytearray]:
        deadline = time.monotonic() + seconds
        timeout = httpx2.Timeout(seconds, connect=CONNECT_SECONDS)
        content = bytearray()
        with self._client.stream("GET" if body is None else "POST", path, json=body, timeout=timeout) as response:
            for chunk in response.iter_raw():
                content += chunk
                if len(content) > LARGEST_REPLY:
                    raise self.malformed(path, f"it is over {LARGEST_REPLY >> 20} MiB")
                if time.monotonic() > deadline:  # the client's own time-out starts again with every byte
                    raise httpx2.ReadTimeout("the reply trickles")
        return response, content

    def _refusal(self, path: str, response: httpx2.Response, text: str) -> Refusal:
        status = response.status_code
        try:
            words = reason_in(msgspec.json.decode(text))
        except (msgspec.DecodeError, RecursionError):
            words = ""
        code = f"(HTTP {status})"
        if status == 402 or (status == 429 and "insufficient_quota" in text):
            return OutOfCredit(f"{self.url} says that the account's quota is used up {code}{self.quote(words)}")
        if status == 401 and self._key:
            return Refusal(f"{self.url} refused the key in TOKENWALK_API_KEY {code}")
        if status == 403 and self._key:  # also what some give for a filtered prompt
            return Refusal(f"{self.url} refused the key in TOKENWALK_API_KEY, or the request {code}{self.quote(words)}")
        if status in (401, 403):
            advice = "set TOKENWALK_API_KEY and name it with ", Option("model"), ". The key goes to only one host"
            return Refusal(f"{self.url} wants a key {code}: ", *advice)
        if 300 <= status < 400:
            return Refusal(
                f"{self.url} redirects elsewhere {code}: give ", Option("model"), " the server's own address"
            )
        if status == 404:
            return Unfamiliar(f"{self.url} has no {path} {code}{self.quote(words)}")
        if status in (429, 503) or any(phrase in words for phrase in self.busy_phrases):
            state = "has too many requests" if status == 429 else "is busy or still loading"
            pause = _pause_in(response.headers)
            when = f"in {math.ceil(pause)} s" if pause else "soon"
            return Busy(f"{self.url} {state} {code}{self.quote(words)}; try again {when}")
        return Refusal(f"{self.url} failed at {path} {code}{self.quote(words)}")

    def quote(self, words: str) -> str:
        """Foreign text as the tail of a message: one short printable line, or nothing if it repeats the key."""
        line = " ".join("".join(c if c.isprintable() else " " for c in words[: 4 * LONGEST_QUOTE]).split())
        starts = range(max(1, len(self._key) - _TELLING + 1))
        if not line or (self._key and any(self._key[start : start + _TELLING] in line for start in starts)):
            return ""
        return f": {line[: LONGEST_QUOTE - 1]}…" if len(line) > LONGEST_QUOTE else f": {line.rstrip('.')}"

    def without_key(self, text: str) -> str:
        """Return a reply's text with the key hidden, and any long part of it.

        A word such as "ollama" or "EMPTY", which people give to servers that need no key, is no secret and stays.
        """
        key, size = self._key, min(len(self._key), _TELLING_IN_REPLY)
        if size < _TELLING or (size < _TELLING_IN_REPLY and key.isalpha()):
            return text
        parts = {key[start : start + size] for start in range(len(key) - size + 1)}
        if not any(part in text for part in parts):
            return text
        hidden = bytearray(len(text))
        for start in range(len(text)):
            if text[start : start + size] in parts:
                hidden[start : start + size] = b"\1" * size
        stretches = re.finditer(b"\0+|\1+", hidden)
        return "".join(HIDDEN_KEY if each[0][0] else text[each.start() : each.end()] for each in stretches)


def _is_loopback(url: str) -> bool:
    host = httpx2.URL(url).host.rstrip(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def _is_worth_retrying(response: httpx2.Response) -> bool:
    """The rule of OpenAI's client."""
    if (told := response.headers.get("x-should-retry")) in ("true", "false"):
        return bool(told == "true")
    return response.status_code in (408, 409) or response.status_code >= 500


def _pause_in(headers: httpx2.Headers) -> float:
    """Return the seconds that a server asks us to wait, as milliseconds, seconds or a date. Anything else is 0."""
    number, retry_after = r"[0-9]{1,9}(\.[0-9]+)?", headers.get("Retry-After", "")
    if re.fullmatch(number, milliseconds := headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    if re.fullmatch(number, retry_after):
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return max(mktime_tz(date) - time.time(), 0) if date and date[0] < 10_000 else 0


def _check_url(url: str) -> None:
    """No message here repeats the URL, since it may hold a secret."""
    if any(mark in url for mark in "@?#"):
        raise InputError(
            Option("model"), ": a URL cannot have a user, a password or a query; put a key in TOKENWALK_API_KEY"
        )
    try:
        parts = httpx2.URL(url)
        usable = bool(parts.host.encode("idna")) and (parts.port is None or 0 < parts.port < 65536)
    except (httpx2.InvalidURL, ValueError):
        usable = False
    if not usable or not url.isprintable():
        raise InputError(Option("model"), ": the URL is not of the form http://HOST:PORT")
