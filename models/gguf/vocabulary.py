"""A `Vocabulary` from a GGUF file. llama.cpp splits the text, in a process apart from the model's long passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tokenwalk.models.errors import InputError
from tokenwalk.models.gguf.process import Process
from tokenwalk.models.text.chat import Template, chat_template
from tokenwalk.models.text.vocabulary import Vocabulary

_NO_PRE_TOKENIZER = (
    "{} has no tokenizer.ggml.pre, so llama.cpp splits text by a default rule, and warns that quality will be "
    "degraded. The ids may not be those that the model was trained on; convert the file again."
)


@dataclass(frozen=True)
class LlamaTokenizer:
    """What llama.cpp makes of a file's tokenizer."""

    pieces: list[bytes]
    specials: list[int]
    ends: list[int]
    roles: dict[str, int]  # `bos_token` and its like
    adds_beginning: bool
    template: str | None
    tool_template: str | None
    lacks_pre_tokenizer: bool  # BPE first cuts a text into words, and the file does not say by which rule


def read_vocabulary(name: str, path: str, waiting: Callable[[], None]) -> Vocabulary:
    process = Process(name, "tokenwalk.models.gguf.tokenizer:Tokenizer", name, path)
    tokens: LlamaTokenizer = process.call("tokens", waiting=waiting)
    end = tokens.roles.get("eos_token", next(iter(tokens.ends), None))
    if end is None:
        raise InputError(f"{name} has no end-of-text token, so it is not a model that writes text")
    return Vocabulary(
        pieces=tokens.pieces,
        encoder=_Encoder(process, tokens.pieces),
        end=end,
        other_ends=frozenset(tokens.ends) - {end},
        beginning=tokens.roles.get("bos_token") if tokens.adds_beginning else None,
        specials={tokens.pieces[token].decode(errors="replace"): token for token in tokens.specials},
        chat_template=_template(tokens),
        caveat=_NO_PRE_TOKENIZER.format(name) if tokens.lacks_pre_tokenizer else "",
    )


def _template(tokens: LlamaTokenizer) -> Template | None:
    """Return the file's template. As in llama-server, a chat has the beginning-of-text token even if that omits it."""
    if tokens.template is None:
        return None
    named = {role: tokens.pieces[token].decode(errors="replace") for role, token in tokens.roles.items()}
    render = chat_template(tokens.template, named, tokens.tool_template)
    beginning = named.get("bos_token", "") if tokens.adds_beginning else ""
    return lambda chat: beginning + render(chat).removeprefix(beginning)


class _Encoder:
    def __init__(self, process: Process, pieces: Sequence[bytes]) -> None:
        self._process, self._pieces = process, pieces
        self._missing = frozenset(range(256)) - {piece[0] for piece in pieces if len(piece) == 1}  # bytes

    def __call__(self, text: str, *, special: bool, opening: bool) -> Sequence[int]:
        data = text.encode()
        ids: list[int] = self._process.call("encode", data, special, opening)
        if missing := self._missing.intersection(data):  # llama.cpp drops such a byte in silence
            spelled = b"".join(self._pieces[token] for token in ids)
            if lost := [data.index(byte) for byte in missing if spelled.count(byte) < data.count(byte)]:
                at = len(data[: min(lost)].decode(errors="ignore"))
                raise InputError(f"this model has no token for character {at + 1} of the text, U+{ord(text[at]):04X}")
        return ids
