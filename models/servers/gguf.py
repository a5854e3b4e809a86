"""A vocabulary from a GGUF file's metadata, written as the tokenizer.json that splits text as Ollama does."""

from typing import Any

from msgspec import Struct

from tokenwalk.models.servers.remote import Token

_UNKNOWN, _CONTROL, _USER_DEFINED = 2, 3, 4  # token types

_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)"
_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_BLANKS = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def _by_letters(digits: int) -> str:
    return rf"{_SUFFIX}|{_LEAD}\p{{L}}+|\p{{N}}{{1,{digits}}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_BLANKS}"


def _by_case(digits: int, suffix: str) -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{suffix}|{_LEAD}{_UPPER}+{_LOWER}*{suffix}"
    return rf"{words}|\p{{N}}{{1,{digits}}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_BLANKS}"


# By `tokenizer.ggml.pre`: the patterns that cut a text into words, each applied to the pieces of the one before.
SPLITS = {
    name: patterns
    for names, patterns in {
        "default": (r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9]{3}"),
        "gpt-2 phi-2 mpt olmo": (_GPT2,),
        "smollm starcoder refact command-r exaone": (r"\p{N}", _GPT2),
        "llama-bpe llama3 dbrx smaug-bpe": (_by_letters(3),),
        "qwen2 deepseek-r1-qwen stablelm2": (_by_letters(1),),
        "gpt-4o llama4": (_by_case(3, _SUFFIX + "?"),),
        "tekken": (_by_case(1, ""),),
    }.items()
    for name in names.split()
}
_WHOLE_WORDS = ("llama-bpe", "llama3", "tekken")  # a word that is a token is taken as it is


class Metadata(Struct, rename=lambda name: f"tokenizer.ggml.{name}"):
    model: str  # "gpt2" is byte-level BPE, and "llama" is SentencePiece
    tokens: list[str]
    token_type: list[int]
    eos_token_id: Token
    eos_token_ids: list[Token] = []
    eot_token_id: Token | None = None
    bos_token_id: Token | None = None
    pre: str = "default"
    merges: list[str] | None = None
    scores: list[float] | None = None
    add_space_prefix: bool = True

    @property
    def spaced(self) -> bool:
        """Whether a space is put before a text, and after each special token in it."""
        return self.model == "llama" and self.add_space_prefix


def describe(facts: Metadata) -> dict[str, Any] | None:
    """None for a kind of tokenizer that is not implemented."""
    ids = {text: token for token, text in enumerate(facts.tokens)}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    added = [
        {"id": ids[text], "content": text, "special": kind != _USER_DEFINED} | flags
        for text, kind in zip(facts.tokens, facts.token_type, strict=False)
        if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED)
    ]
    description: dict[str, Any] = {"version": "1.0", "added_tokens": added, "model": {"type": "BPE", "vocab": ids}}
    if facts.model == "gpt2" and facts.pre in SPLITS and facts.merges:
        split = {"type": "Split", "behavior": "Isolated", "invert": False}
        level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
        steps = [*(split | {"pattern": {"Regex": pattern}} for pattern in SPLITS[facts.pre]), level]
        description["model"] |= {"merges": facts.merges, "ignore_merges": facts.pre in _WHOLE_WORDS}
        return description | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}
    if facts.model == "llama" and facts.scores:
        # SentencePiece joins whichever two neighbours make the token with the best score.
        merges = [
            [text[:cut], text[cut:]]
            for _, text in sorted(zip(facts.scores, facts.tokens, strict=False), key=lambda pair: -pair[0])
            for cut in range(1, len(text))
            if text[:cut] in ids and text[cut:] in ids
        ]
        steps = [{"type": "Prepend", "prepend": "▁"}] if facts.spaced else []
        steps.append({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})
        description["model"] |= {"merges": merges, "byte_fallback": True}
        return description | {"normalizer": {"type": "Sequence", "normalizers": steps}}
    return None
