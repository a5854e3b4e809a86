"""Opening a file with llama.cpp. This and the modules that import it run only inside a `Process`."""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

import llama_cpp as llama

from tokenwalk.models.errors import InputError
from tokenwalk.models.gguf.process import printable

_ERROR = 4  # a level of ggml's log
_errors: list[str] = []


def _log(level: int, text: bytes, _: object) -> None:
    if level == _ERROR:
        _errors.append(text.decode(errors="replace"))
        print(_errors[-1], end="", file=sys.stderr, flush=True)


_callback = llama.llama_log_callback(_log)
llama.llama_log_set(_callback, None)
llama.llama_backend_init()


def first_error() -> str:
    """Return the first error that llama.cpp has logged since the last call, which is the cause of the others."""
    cause = printable(_errors[0].split(": ", 1)[-1]) if _errors else "it gave no reason"
    _errors.clear()
    return cause


def open_model(name: str, path: str, *, vocabulary_only: bool = False, space_prefix: bool = True) -> Any:
    options = llama.llama_model_default_params()
    options.vocab_only = vocabulary_only
    overrides = (llama.llama_model_kv_override * 2)()  # an empty key ends the list
    if not space_prefix:
        overrides[0].key, overrides[0].tag = b"tokenizer.ggml.add_space_prefix", llama.LLAMA_KV_OVERRIDE_TYPE_BOOL
        options.kv_overrides = overrides
    _errors.clear()
    if model := llama.llama_model_load_from_file(os.fsencode(path), options):
        return model
    raise InputError(f"llama.cpp cannot load {name}, which is cut short, damaged or unsupported: {first_error()}")


def metadata(model: Any) -> dict[str, str]:
    """Return the file's metadata as llama.cpp prints it. It leaves out lists, and long values are cut."""
    buffer = ctypes.create_string_buffer(256)

    def text(read: Callable[..., int], index: int) -> str:
        read(model, index, buffer, len(buffer))
        return buffer.value.decode(errors="replace")

    return {
        text(llama.llama_model_meta_key_by_index, index): text(llama.llama_model_meta_val_str_by_index, index)
        for index in range(llama.llama_model_meta_count(model))
    }
