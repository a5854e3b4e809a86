"""A llama.cpp context, which is the `Memory` that `Sequences` plans over. It runs inside a `Process`."""

import ctypes
import time
from collections.abc import Callable, Sequence
from typing import Any

import llama_cpp as llama

from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.gguf.library import first_error
from tokenwalk.models.gguf.sequences import LONGEST_PASS, Full, Logits, PassRow
from tokenwalk.models.gguf.threads import Threads
from tokenwalk.models.model import Stopped

_NO_ROOM, _ABORTED = 1, 2  # what llama_decode returns
_INTERRUPTIBLE = 16  # rows. A shorter pass ends soon anyway, and asking Python after each operation would slow it.


class LlamaContext:
    def __init__(
        self, model: Any, threads: Threads, is_stopped: Callable[[], bool], *, cells: int, sequences: int, rewinds: bool
    ) -> None:
        self.cells, self.sequences, self.rewinds = cells, sequences, rewinds
        self.passes = self.tokens_computed = 0
        options = llama.llama_context_default_params()
        options.n_ctx, options.n_seq_max = cells, sequences
        options.n_batch = options.n_ubatch = LONGEST_PASS
        options.n_threads = options.n_threads_batch = threads.count
        options.kv_unified = options.swa_full = True  # sequences share cells, and a sliding window can go back
        self._context = llama.llama_init_from_model(model, options)
        if not self._context:
            raise TokenwalkError(f"llama.cpp cannot make a cache of {cells:,} tokens: {first_error()}")
        self._memory = llama.llama_get_memory(self._context)
        self._batch = llama.llama_batch_init(LONGEST_PASS, 0, 1)
        self._window: int = llama.llama_model_n_swa(model)
        size: int = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self._logits_pointer = ctypes.POINTER(ctypes.c_float * size)
        self._threads, self._is_stopped = threads, is_stopped
        self._abort, self._never = llama.ggml_abort_callback(lambda _: is_stopped()), llama.ggml_abort_callback()

    @property
    def has_cache(self) -> bool:
        return bool(self._memory)

    def close(self) -> None:
        llama.llama_batch_free(self._batch)
        llama.llama_free(self._context)

    def clear(self) -> None:
        llama.llama_memory_clear(self._memory, False)

    def bytes_of(self, sequence: int) -> int:
        return int(llama.llama_state_seq_get_size(self._context, sequence))

    def earliest(self, sequence: int) -> int:
        first: int = llama.llama_memory_seq_pos_min(self._memory, sequence)
        return first + self._window if first > 0 else 0

    def copy(self, source: int, target: int) -> None:
        llama.llama_memory_seq_cp(self._memory, source, target, -1, -1)

    def try_cut(self, sequence: int, length: int) -> bool:
        return bool(llama.llama_memory_seq_rm(self._memory, sequence, length, -1))

    def cut(self, sequence: int, length: int) -> None:
        if not self.try_cut(sequence, length):  # this ends the process, whose cache can no longer be trusted
            raise RuntimeError("it cannot go back in this model's cache")

    def decode(self, rows: Sequence[PassRow]) -> list[Logits]:
        if self._is_stopped():
            raise Stopped
        batch = self._batch
        batch.n_tokens = len(rows)
        for index, row in enumerate(rows):
            batch.token[index], batch.pos[index], batch.seq_id[index][0], batch.logits[index] = row
            batch.n_seq_id[index] = 1
        llama.llama_set_abort_callback(self._context, self._abort if len(rows) >= _INTERRUPTIBLE else self._never, None)
        llama.llama_set_n_threads(self._context, self._threads.count, self._threads.count)
        began = time.monotonic()
        if status := llama.llama_decode(self._context, batch):
            failure = TokenwalkError(f"the model failed in llama.cpp: {first_error()}")
            raise {_NO_ROOM: Full(), _ABORTED: Stopped()}.get(status, failure)
        self._threads.after_pass(began, time.monotonic())
        self.passes += 1
        self.tokens_computed += len(rows)
        wanted = (llama.llama_get_logits_ith(self._context, index) for index, row in enumerate(rows) if row.wanted)
        return [bytearray(ctypes.cast(logits, self._logits_pointer).contents) for logits in wanted]
