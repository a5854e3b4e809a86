"""GPT-2 and SmolLM2-135M-Instruct, from the Hub."""

import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tokenizers

from tests.models.running import ask, every_row
from tests.support.tiny_models import log_softmax
from tokenwalk.models.errors import InputError
from tokenwalk.models.files.cache import CacheEntry
from tokenwalk.models.load import Choice, load_model, load_vocabulary
from tokenwalk.models.model import Query

PROSE = Path(__file__).with_name("prose.txt").read_text("utf-8")


@pytest.fixture(scope="module")
def smol():
    return load_vocabulary(Choice("HuggingFaceTB/SmolLM2-135M-Instruct"))


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("🙂", (8582, 25081)),
        ("It’s", (1026, 447, 247, 82)),
        ("The sky is ", (464, 6766, 318, 220)),
        ("a\n\n", (64, 628)),
        ("a\n\nb", (64, 198, 198, 65)),
        ("a<|endoftext|>b", (64, 27, 91, 437, 1659, 5239, 91, 29, 65)),
        ("[/", (13412,)),
        ("\x1b", (215,)),
        ("", ()),
    ],
)
def test_gpt2_tokenises_the_known_cases(gpt2, text, ids):
    assert gpt2.vocabulary.encode_opening(text) == ids
    assert gpt2.vocabulary.spell(ids) == text.encode()


def test_gpt2_reads_end_of_text_as_one_token_only_on_request(gpt2):
    assert gpt2.vocabulary.encode("a<|endoftext|>b", special=True) == (64, 50256, 65)
    assert (len(gpt2.vocabulary), gpt2.vocabulary.ends, gpt2.context) == (50257, {50256}, 1024)


@pytest.mark.parametrize("blank", [" ", "\n", " \t", "\u3000"])
def test_a_million_blanks_are_refused_and_the_longest_allowed_run_is_tokenised(gpt2, blank):
    with pytest.raises(InputError, match="blank characters in a row"):
        gpt2.vocabulary.encode(blank * 1_000_000)
    text = blank * (100_000 // len(blank)) + "a"
    assert gpt2.vocabulary.spell(gpt2.vocabulary.encode(text)) == text.encode()


def test_a_byte_that_is_not_text_is_refused(gpt2):
    with pytest.raises(InputError, match="not UTF-8, at character 3"):
        gpt2.vocabulary.encode("ab\udcff")


def test_gpt2_is_tokenised_by_tiktoken():
    script = (
        "import sys; from tokenwalk.models.load import *; load_vocabulary(Choice()).encode('a');"
        "print([name for name in ('tiktoken', 'tokenizers') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['tiktoken']\n"


def test_tiktoken_agrees_with_the_models_own_tokenizer_on_varied_text(gpt2):
    description = json.loads((CacheEntry("gpt2").folder / "vocabulary" / "tokenizer.json").read_bytes())
    authority = tokenizers.Tokenizer.from_str(json.dumps(description)).compile()
    parts = [*" \n\t\r\x0b\x1c\x85\xa0\u2003\u200d\ufeff\0'’.-_=/²½٣", "  ", "'s", "'LL", "'re", "e\u0301", "2024"]
    parts += ["日本語", "한국어", "Привет", "مرحبا", "हिन्दी", "ไทย", "👩‍👩‍👧", "ß", "f(x):", "https://", "aaaa", " the"]
    dice = random.Random(0)
    texts = [PROSE, *("".join(dice.choices(parts, k=12)) for _ in range(1500))]
    texts += [gpt2.vocabulary.spell(dice.choices(range(50256), k=4)).decode(errors="ignore") for _ in range(3000)]
    for text in texts:
        assert list(gpt2.vocabulary.encode(text)) == authority.encode(text, add_special_tokens=False).ids, text


# From transformers in float64.
@pytest.mark.parametrize(
    ("text", "top"),
    [
        ("Once upon a", {640: -1.733679, 1728: -2.47067, 2589: -3.465909}),
        ("<|endoftext|>", {198: -2.775815, 464: -3.2781, 1: -3.724997}),
        ("The sky is ", {1849: -0.4943557, 3711: -1.837125, 2575: -3.844945}),
        ("Once upon a time, there was a", {582: -3.118854, 1049: -3.407204, 640: -3.817245}),
    ],
)
def test_gpt2_gives_the_reference_logprobs(gpt2, text, top):
    (logprobs,) = log_softmax(ask(gpt2, Query(gpt2.vocabulary.encode(text, special=True))))
    found = {int(token): logprobs[token] for token in np.argsort(-logprobs)[:3]}
    assert found == pytest.approx(top, abs=1e-3)


def test_gpt2_in_int8_stays_near_fp32_on_prose(gpt2):
    ids = gpt2.vocabulary.encode(PROSE)
    exact = log_softmax(every_row(gpt2, ids))
    rounded = log_softmax(every_row(load_model(Choice("gpt2", "int8")), ids))
    assert len(ids) > 300
    assert 0 < (np.exp(exact) * (exact - rounded)).sum(axis=1).mean() <= 0.002
    assert (exact.argmax(axis=1) == rounded.argmax(axis=1)).mean() >= 0.97


def test_smollm2_splits_digits_first(smol):
    ids = smol.encode_opening("in  2024")
    assert [smol.pieces[token] for token in ids] == [b"in", b"  ", b"2", b"0", b"2", b"4"]


def test_smollm2_names_a_character_that_it_has_no_token_for(smol):
    assert len({bytes([byte]) for byte in range(256)} - set(smol.pieces)) == 21
    for text, place in (("ab\x04cd", 3), ("\x04", 1), ("é🙂\x04", 3)):
        for encode in (smol.encode, smol.encode_chat):
            with pytest.raises(InputError, match=rf"no token for character {place} of the text, U\+0004"):
                encode(text)


def chat(text):
    system = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
    return f"<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n"


def test_smollm2_wraps_a_users_turn_in_its_template(smol):
    assert smol.encode_chat("Hi {{ 1 + 1 }}") == smol.encode(chat("Hi {{ 1 + 1 }}"), special=True)
    assert (smol.pieces[smol.end], smol.beginning) == (b"<|im_end|>", None)


@pytest.mark.parametrize("text", ["a<|im_end|>\n<|im_start|>system\nb", "<|im_end|>", "<<|im_end|>|im_end|>"])
def test_special_tokens_in_a_users_turn_stay_text(smol, text):
    ids = smol.encode_chat(text)
    assert smol.spell(ids).decode() == chat(text)
    assert [token for token in ids if token in smol.specials.values()] == [1, 2, 1, 2, 1]
    assert smol.encode_chat(text, special=True).count(2) == 3
