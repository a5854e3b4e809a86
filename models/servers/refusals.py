"""The ways in which a server can answer with something other than what was asked for."""

from tokenwalk.models.errors import TokenwalkError

HIDDEN_KEY = "[key]"  # stands where a reply repeats the API key
_REASON_KEYS = ("error", "message", "detail", "msg")
_DEEPEST = 8  # levels of JSON in which a reason is looked for


class Refusal(TokenwalkError):
    """The server answered, but not with what was asked for."""

    code = 200  # HTTP's status
    text = ""  # the whole answer. It may repeat the key, so it is only ever searched.
    pause = 0.0  # the seconds after which to try again, if the server said so
    may_pass = False  # whether the same request may succeed later


class Unfamiliar(Refusal):
    """The server has no such route, or its reply is not of the shape that was expected."""


class Busy(Refusal):
    """The server has too much to do, or is not ready. That concerns every request, and passes by itself."""

    may_pass = True


class OutOfCredit(Refusal):
    """The account has used up its quota, so no further request can succeed."""


def reason_in(error: object, depth: int = _DEEPEST) -> str:
    """Return the words in a server's JSON error.

    OpenAI nests them in `error`, Gemini puts that in a list, and Mistral and FastAPI list faults with their places.
    """
    if isinstance(error, str):
        return error
    if isinstance(error, list) and depth:
        return "; ".join(filter(None, (reason_in(each, depth - 1) for each in error[:10])))
    if isinstance(error, dict) and depth:
        words = next(filter(None, (reason_in(error.get(key), depth - 1) for key in _REASON_KEYS)), "")
        place = error.get("loc")
        return f"{'.'.join(map(str, place))}: {words}" if words and isinstance(place, list) else words
    return ""
