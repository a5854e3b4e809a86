"""How far a quantised model's probabilities move with the shape of its passes.

A quantised product rounds its input to 8 bits. A difference in the last bit of a float then now and again rounds the
other way, and the layers magnify it. `python -m scripts.benchmark --only noise` measures the result.
"""

import re

QUANTISED = 0.35  # nats; see `Capabilities.noise`
_FLOAT = re.compile(r"(?<![a-z0-9])(b?f16|f32|fp16|fp32)(?![a-z0-9])", re.IGNORECASE)
_INTEGER = re.compile(r"(?<![a-z0-9])([it]?q\d|mxfp4|nvfp4)", re.IGNORECASE)


def noise_of(kind: str) -> float:
    """Return the noise of weights of this type, such as "Q4_K_M", or in a file of this name.

    Weights count as quantised unless the text shows that they are not.
    """
    return 0.0 if _FLOAT.search(kind) and not _INTEGER.search(kind) else QUANTISED
