"""From tokens' bytes to characters, where a character may be split over several tokens."""

import codecs
from collections.abc import Iterable, Sequence


def decoder(errors: str = "replace") -> codecs.IncrementalDecoder:
    return codecs.getincrementaldecoder("utf-8")(errors)


def token_text(piece: bytes) -> str:
    """A token's text for JSON. Bytes that are not UTF-8 alone are spelled out, so that no two tokens share a text."""
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in piece)


def offsets(pieces: Iterable[bytes]) -> list[int]:
    """For each token, the index of the character in which its first byte lies."""
    stream, done, found = decoder(), 0, []
    for piece in pieces:
        done += len(stream.decode(piece[:1]))
        # That byte either waits for the rest of its character, or has just ended it.
        found.append(done if stream.getstate()[0] or not piece else done - 1)
        done += len(stream.decode(piece[1:]))
    return found


def texts(pieces: Sequence[bytes]) -> list[str]:
    """Each token's share of the running text. A split character goes whole to the token that ends it."""
    stream = decoder()
    return [stream.decode(piece, final=index == len(pieces) - 1) for index, piece in enumerate(pieces)]


def unfinished(data: bytes) -> bytes:
    """The bytes at the end that start a character without finishing it."""
    stream = decoder()
    stream.decode(data[-3:])
    return stream.getstate()[0]
