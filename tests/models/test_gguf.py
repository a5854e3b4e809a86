"""Ollama has no route that tokenises, so the built-in tokenizers are held to llama.cpp's, which it runs."""

import itertools
import json
import random

import pytest
from tokenizers import Tokenizer

from tests.support.gguf_writer import tiny_gguf
from tests.support.llama_server import llama_server
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.servers.gguf import SPLITS, Metadata, describe

pytestmark = pytest.mark.server

ALPHABET = "aAsS'1 \n.$/"


def facts_of(kind):
    """Any two characters merge, and some pairs merge on, so that almost every cut between words shows."""
    shown = str.maketrans({" ": "▁"} if kind == "sentencepiece" else {" ": "Ġ", "\n": "Ċ"})
    letters, chance = list(ALPHABET.translate(shown)), random.Random(0)
    merges = list(itertools.product(letters, letters))
    chance.shuffle(merges)
    merges += chance.sample([(a + b, c) for a, b in merges for c in letters], 300)
    tokens = ["<s>", "</s>", *letters, *map("".join, merges)]
    kinds = [3, 3] + [1] * (len(tokens) - 2)
    if kind == "sentencepiece":
        tokens += [f"<0x{byte:02X}>" for byte in range(256)]
        scores = [-float(token) for token in range(len(tokens))]
        return Metadata("llama", tokens, kinds + [6] * 256, 1, bos_token_id=0, scores=scores)
    return Metadata("gpt2", tokens, kinds, 1, bos_token_id=0, pre=kind, merges=list(map(" ".join, merges)))


@pytest.mark.parametrize("kind", [*SPLITS, "sentencepiece"])
def test_text_gives_the_ids_that_llama_cpp_gives(kind, tmp_path):
    facts, chance = facts_of(kind), random.Random(1)
    ours = Tokenizer.from_str(json.dumps(describe(facts))).compile()
    with llama_server(tiny_gguf(tmp_path / "tiny.gguf", facts), "--threads", "1") as server:
        theirs = load_model(Choice(server.url)).vocabulary
        for _ in range(100):
            text = "".join(chance.choices([*ALPHABET, "1111", "  ", "'s", "</s>"], k=12))
            assert ours.encode(text).ids == theirs.encoder(text, special=True, opening=True), text
