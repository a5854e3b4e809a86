"""What a run keeps of a walk that has ended. It is enough to judge the walk again without the model."""

import hashlib
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from tokenwalk.engine.inference.walks import Walk
from tokenwalk.models.text.vocabulary import Ids


class Ending(StrEnum):
    STOP = "stop"
    LENGTH = "length"
    CONTEXT = "context"  # it filled the model's context
    BLOCKED = "blocked"  # nothing could be drawn, or the server broke the reply off
    UNANSWERED = "unanswered"  # its request failed, so a resumed run sends that again
    UNKNOWN = "unknown"  # a run of format 1 says only that the walk was undecided

    @classmethod
    def of(cls, walk: Walk) -> "Ending":
        return cls.CONTEXT if walk.full else cls(walk.finish or cls.UNKNOWN)

    @property
    def is_cut(self) -> bool:
        return self in (Ending.LENGTH, Ending.CONTEXT)

    @property
    def is_blocked(self) -> bool:
        return self in (Ending.BLOCKED, Ending.UNANSWERED)

    def is_final(self, *, length_counts: bool) -> bool:
        """Whether the text is a whole reply. A length ends one only if it is part of the question."""
        return self is Ending.STOP or (self is Ending.LENGTH and length_counts)


class StopReason(NamedTuple):
    """Why a walk did not come to an end of its own."""

    ending: Ending
    length: int = 0
    cause: str = ""

    @classmethod
    def of(cls, ending: Ending, length: int, cause: str) -> "StopReason":
        """Only what its words tell is kept, so that reasons which read alike are equal."""
        return cls(ending, length if ending is Ending.LENGTH else 0, cause)

    def __str__(self) -> str:
        """Words that follow "they were"."""
        if self.ending.is_blocked:
            return f"blocked: {self.cause}"
        if self.ending is Ending.LENGTH:
            return f"cut off at {self.length:,} tokens"
        return "cut off by the model's context" if self.ending is Ending.CONTEXT else "cut off or blocked"


@dataclass(frozen=True, slots=True)
class WalkRecord:
    text: str
    ending: Ending
    tokens: int = 0  # how many; 0 where a server does not tell
    cause: str = ""  # why it was blocked
    path: str = ""  # its ids with spaces between, where they are known, since different ids can spell one text
    logprob: float | None = None  # under the sampler; unknown where a server drew it

    @property
    def ids(self) -> Ids:
        return tuple(map(int, self.path.split()))


def digest_of(ids: Sequence[int]) -> str:
    return hashlib.blake2b(array("I", ids), digest_size=8).hexdigest()
