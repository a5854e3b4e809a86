"""llama.cpp's tokenizer for a file, without its weights. It runs inside a `Process`."""

import ctypes
from collections.abc import Callable
from functools import cached_property
from typing import Any

import llama_cpp as llama

from tokenwalk.models.errors import InputError
from tokenwalk.models.gguf.library import metadata, open_model
from tokenwalk.models.gguf.vocabulary import LlamaTokenizer


class Tokenizer:
    def __init__(self, is_stopped: Callable[[], bool], name: str, path: str) -> None:
        self._name, self._path = name, path
        self._model = open_model(name, path, vocabulary_only=True)
        self._vocabulary = llama.llama_model_get_vocab(self._model)
        self._kind = llama.llama_vocab_type(self._vocabulary)
        if self._kind == llama.LLAMA_VOCAB_TYPE_NONE:
            raise InputError(f"{name} has no vocabulary, so it is not a language model")

    def tokens(self) -> LlamaTokenizer:
        vocabulary = self._vocabulary
        ids = range(llama.llama_vocab_n_tokens(vocabulary))
        pieces = [self._piece(token) for token in ids]
        special = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN
        roles = {
            "bos_token": llama.llama_vocab_bos(vocabulary),
            "eos_token": llama.llama_vocab_eos(vocabulary),
            "pad_token": llama.llama_vocab_pad(vocabulary),
        }
        template, tool_template = (llama.llama_model_chat_template(self._model, name) for name in (None, b"tool_use"))
        is_bpe = self._kind == llama.LLAMA_VOCAB_TYPE_BPE
        return LlamaTokenizer(
            pieces=pieces,
            specials=[token for token in ids if llama.llama_vocab_get_attr(vocabulary, token) & special],
            ends=[token for token in ids if llama.llama_vocab_is_eog(vocabulary, token)],
            roles={role: token for role, token in roles.items() if token in ids},
            adds_beginning=llama.llama_vocab_get_add_bos(vocabulary),
            template=template.decode(errors="replace") if template else None,
            tool_template=tool_template.decode(errors="replace") if tool_template else None,
            lacks_pre_tokenizer=is_bpe and not metadata(self._model).get("tokenizer.ggml.pre"),
        )

    def encode(self, text: bytes, special: bool, opening: bool) -> list[int]:
        vocabulary = self._vocabulary if opening or self._kind == llama.LLAMA_VOCAB_TYPE_BPE else self._unspaced
        count = -len(text)  # llama.cpp answers too small a buffer with minus the size that it needs
        while count < 0:
            ids = (llama.llama_token * -count)()
            count = llama.llama_tokenize(vocabulary, text, len(text), ids, len(ids), False, special)
        return list(ids[:count])

    @cached_property
    def _unspaced(self) -> Any:
        """SentencePiece puts a space before a text; text that continues another must not get one."""
        return llama.llama_model_get_vocab(open_model(self._name, self._path, vocabulary_only=True, space_prefix=False))

    def _piece(self, token: int) -> bytes:
        """Return the token's bytes as the checkpoint's own tokenizer has them, so that the two share a digest."""
        name: bytes = llama.llama_vocab_get_text(self._vocabulary, token)
        if name == b"[PAD%d]" % token:  # a row of the weights that the tokenizer lacks
            return b"<unused %d>" % token
        length = -len(name) or -1
        while length < 0:
            buffer = ctypes.create_string_buffer(-length)
            length = llama.llama_token_to_piece(self._vocabulary, token, buffer, len(buffer), 0, True)
        return buffer.raw[:length] or name
