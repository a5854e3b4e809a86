"""The failures that a user is told about, in words that name the cause."""


class TokenwalkError(Exception):
    """Something went wrong that is not the input's fault."""

    status = 1


class InputError(TokenwalkError):
    """The user's text, file or option cannot be used."""

    status = 2


def reason(error: BaseException) -> str:
    """The cause of an error as a short phrase."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error).strip() or type(error).__name__
