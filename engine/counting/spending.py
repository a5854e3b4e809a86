"""What one run may ask of servers that draw whole replies, and what it has used."""

from dataclasses import dataclass

from tokenwalk.engine.text.numbers import counted
from tokenwalk.models.errors import InputError, Option

IN_FLIGHT = 8
MAX_REQUESTS = 5_000


@dataclass
class Spending:
    """A job makes one for its run, and passes it to every draw."""

    in_flight: int = IN_FLIGHT
    max_requests: int = MAX_REQUESTS
    requests: int = 0  # a request that is tried again counts once
    prompt_tokens: int = 0  # as the servers count them
    completion_tokens: int = 0

    def approve(self, requests: int) -> None:
        """Refuse so many further requests if they would take the run past its limit."""
        if (total := self.requests + requests) > self.max_requests:
            raise InputError(
                f"this run needs {counted(total, 'request')} to a server, and ",
                Option("max_requests"),
                f" allows {self.max_requests:,}. Raise that, or draw fewer walks",
            )

    def usage(self) -> dict[str, int] | None:
        """Return what was used, for a result's JSON, or None if no request was sent."""
        if not self.requests:
            return None
        tokens = {"prompt_tokens": self.prompt_tokens, "completion_tokens": self.completion_tokens}
        return {"requests": self.requests} | tokens

    def line(self) -> str:
        """Return the same in words, or nothing."""
        if not self.requests:
            return ""
        sent = f"sent {counted(self.requests, 'request')}"
        if not (self.prompt_tokens or self.completion_tokens):
            return f"{sent}; the server did not count their tokens"
        return f"{sent}, which used {counted(self.prompt_tokens, 'token')} in and {self.completion_tokens:,} out"
