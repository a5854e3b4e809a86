"""A GGUF file as a `Model`. Its weights are in another process, which starts again if llama.cpp aborts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tokenwalk.models.defaults import of_gguf
from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.gguf.process import Process
from tokenwalk.models.gguf.sequences import Logits
from tokenwalk.models.model import Capabilities, Identity, Prediction, Query, Stop
from tokenwalk.models.noise import noise_of
from tokenwalk.models.onnx.machine import keep_freed_memory
from tokenwalk.models.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Limits:
    """What llama.cpp makes of a file's weights. See `Model`."""

    context: int
    room: int
    batch: int
    quantisation: str
    sampling: dict[str, str]  # the file's `general.sampling.*`, by their whole keys
    suppressed: list[int]  # the file's `suppress_tokens`


def predictions_of(name: str, rows: Sequence[Logits]) -> list[Prediction]:
    predictions = [Prediction(np.frombuffer(logits, np.float32)) for logits in rows]
    if not all(math.isfinite(each.logits.max()) for each in predictions):
        raise TokenwalkError(f"{name} gave logits that are not numbers; its weights are damaged")
    return predictions


class GgufModel:
    def __init__(
        self,
        identity: Identity,
        vocabulary: Vocabulary,
        process: Process,
        limits: Limits,
        threads: int,
        check_unchanged: Callable[[], None],
    ) -> None:
        self.identity, self.vocabulary, self.process, self.threads = identity, vocabulary, process, threads
        self.context, self.room, self.batch = limits.context, limits.room, limits.batch
        self.walks = limits.batch
        self.can = Capabilities(
            noise=noise_of(limits.quantisation), default_sampler=of_gguf(limits.sampling, limits.suppressed)
        )
        self._check_unchanged = check_unchanged

    def predict(self, queries: Sequence[Query], stop: Stop) -> list[Prediction]:
        try:
            rows: list[Logits] = self.process.call("answer", queries, stop=stop) if queries else []
        finally:  # llama.cpp maps the file, so writing to it changes the weights under a running model
            self._check_unchanged()
        return predictions_of(self.identity.name, rows)

    def focus(self) -> None:
        """Nothing need be dropped, since llama.cpp skips the cells of other sequences."""
        keep_freed_memory()

    def forget(self) -> None:
        self.process.call("forget")
