"""Drawing a token. A draw is a function of the seed, the path and a stream number, and of nothing else.

It is Gumbel-max: the largest logit plus noise wins. The noise is indexed by token id, so the tiny differences between
batch shapes almost never change the winner. Saved trees draw on by this rule, so it must never change.
"""

import hashlib
from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokenwalk.engine.distribution import Floats

_LUCKY = np.uint64(2**64 - 2**58)  # one raw value in 64 is at least this
_UNLUCKY_NOISE = 4.16  # and all others give less noise than this: -ln(-ln(63/64)) = 4.151


def draw(logits: Floats, seed: int, path: Sequence[int], stream: int) -> int:
    digest = hashlib.blake2b(array("Q", (seed, stream)), digest_size=16)
    digest.update(array("I", path))
    # NumPy keeps a bit generator's raw output stable between releases, but not `Generator.gumbel`.
    raw = np.random.Philox(key=int.from_bytes(digest.digest(), "little")).random_raw(len(logits))
    # Only a token with lucky noise or a logit near the best one's score can win, so the rest need no logarithms.
    best = np.array([logits.argmax()])
    to_beat = (logits[best] + gumbel(raw[best]))[0]
    rivals = np.flatnonzero((raw >= _LUCKY) | (logits >= to_beat - _UNLUCKY_NOISE))
    return int(rivals[(logits[rivals] - logits[best] + gumbel(raw[rivals])).argmax()])


def gumbel(raw: NDArray[np.uint64]) -> Floats:
    uniform = ((raw >> np.uint64(12)) + 0.5) * 2.0**-52  # strictly between 0 and 1
    return -np.log(-np.log(uniform))
