"""A file's weights in llama.cpp, with a cache that grows as texts do. It runs inside a `Process`."""

import ctypes
import time
from collections.abc import Callable, Sequence

import llama_cpp as llama

from tokenwalk.models.errors import InputError
from tokenwalk.models.gguf.context import LlamaContext
from tokenwalk.models.gguf.library import metadata, open_model
from tokenwalk.models.gguf.runtime import Limits, predictions_of
from tokenwalk.models.gguf.sequences import LONGEST_PASS, Logits, PassRow, Sequences
from tokenwalk.models.gguf.threads import Threads
from tokenwalk.models.model import Query
from tokenwalk.models.onnx.machine import keep_freed_memory, usable_memory

_FIRST_TEXT = 1024  # tokens that the first cache has room for. One for a whole context can outweigh the weights.
_SPARE_BYTES = 300_000_000  # for the other branches' tokens, and again for their recurrent states
_LEAST_ROOM, _MOST_ROOM = 1024, 8192  # tokens
_FEWEST_SEQUENCES, _MOST_SEQUENCES = 6, 128


class LlamaWeights:
    def __init__(self, is_stopped: Callable[[], bool], name: str, path: str, threads: int) -> None:
        self._name, self._is_stopped = name, is_stopped
        keep_freed_memory()
        self._model = open_model(name, path)
        self._metadata = metadata(self._model)
        self._rewinds, self._token_bytes, self._state_bytes = self._probe(max(threads - 1, 1))
        self._threads = Threads(threads, time.monotonic())
        spare = min(_SPARE_BYTES, usable_memory() // 16)
        self._room = min(max(spare // max(self._token_bytes, 1), _LEAST_ROOM), _MOST_ROOM)
        self._count = min(max(spare // max(self._state_bytes, 1), _FEWEST_SEQUENCES), _MOST_SEQUENCES)
        self._longest = max(_FIRST_TEXT, self._long_rope_from())
        self._context = self._new_context(self._longest)
        self._sequences = Sequences(self._context)

    def limits(self) -> Limits:
        kind = llama.llama_model_ftype(self._model)
        names = [name for name, value in vars(llama).items() if name.startswith("LLAMA_FTYPE_") and value == kind]
        return Limits(
            context=llama.llama_model_n_ctx_train(self._model),
            room=self._room,
            batch=self._count // 2 if self._rewinds else self._count // 3,  # a recurrent step takes a second sequence
            quantisation=names[0].split("_", 3)[-1] if names else "gguf",
            sampling={key: value for key, value in self._metadata.items() if key.startswith("general.sampling.")},
            suppressed=self._suppressed(),
        )

    def _suppressed(self) -> list[int]:
        count = ctypes.c_int32()
        tokens = llama.llama_vocab_get_suppress_tokens(llama.llama_model_get_vocab(self._model), ctypes.pointer(count))
        return [tokens[index] for index in range(count.value)] if tokens else []

    def answer(self, queries: Sequence[Query]) -> list[Logits]:
        if (longest := max(len(query.ids) for query in queries)) > self._longest:
            self._grow(longest)
        return self._sequences.answer(queries)

    def forget(self) -> None:
        self._context.clear()
        self._sequences = Sequences(self._context)

    def work(self) -> tuple[int, int]:
        """Return the passes and the tokens that were computed since the cache last grew."""
        return self._context.passes, self._context.tokens_computed

    def _probe(self, threads: int) -> tuple[bool, int, int]:
        """Run two tokens. Return whether the cache can go back, and the bytes of a token and of a recurrent state.

        Another process reads the vocabulary meanwhile, so `threads` should leave it a core.
        """
        model = self._model
        refusal = InputError(f"{self._name} is an embedding, encoder or diffusion model: it predicts no next token")
        looks_ahead = self._setting("attention.causal") == "false"
        if looks_ahead or llama.llama_model_has_encoder(model) or llama.llama_model_is_diffusion(model):
            raise refusal
        own_threads = Threads(threads, time.monotonic())
        context = LlamaContext(model, own_threads, lambda: False, cells=LONGEST_PASS, sequences=1, rewinds=True)
        if not context.has_cache:
            raise refusal
        sizes = []
        for position in range(2):
            predictions_of(self._name, context.decode([PassRow(0, position, 0, True)]))  # which refuses damaged weights
            sizes.append(context.bytes_of(0))
        is_recurrent = llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model)
        rewinds = not is_recurrent and context.try_cut(0, 1)
        context.close()
        return rewinds, sizes[1] - sizes[0], 2 * sizes[0] - sizes[1]

    def _long_rope_from(self) -> int:
        """Return the cache size past which llama.cpp changes LongRoPE's factors. Ours starts there, so none change."""
        original = self._setting("rope.scaling.original_context_length")
        return int(original) if original.isdecimal() and self._setting("rope.scaling.type") != "yarn" else 0

    def _setting(self, key: str) -> str:
        return self._metadata.get(f"{self._metadata['general.architecture']}.{key}", "")

    def _grow(self, length: int) -> None:
        """Replace the cache by an empty one with room for twice this text, as far as the context and memory allow."""
        longest = min(2 * length, max(length, llama.llama_model_n_ctx_train(self._model)))
        if not llama.llama_supports_gpu_offload():
            free = usable_memory() - llama.llama_model_size(self._model) - self._count * self._state_bytes
            longest = min(longest, max(0, free // max(self._token_bytes, 1) - self._room - LONGEST_PASS))
        if longest < length:
            raise InputError(f"the text has {length:,} tokens, and the memory here holds {longest:,} of {self._name}")
        self._context.close()
        try:
            self._context = self._new_context(longest)
            self._longest = longest
        except Exception:
            self._context = self._new_context(self._longest)
            raise
        finally:
            self._sequences = Sequences(self._context)

    def _new_context(self, longest: int) -> LlamaContext:
        cells = longest + self._room + LONGEST_PASS
        return LlamaContext(
            self._model, self._threads, self._is_stopped, cells=cells, sequences=self._count, rewinds=self._rewinds
        )


class Machine:
    """What can be asked of llama.cpp without a file."""

    def __init__(self, is_stopped: Callable[[], bool]) -> None:
        self.has_gpu = llama.llama_supports_gpu_offload
