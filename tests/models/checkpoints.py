"""The kinds of tiny checkpoint that must run, and the figures that transformers gives for them.

`python -m tests.models.checkpoints` writes those figures anew, where torch, transformers and ml_dtypes are installed.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from tests.support.tiny_models import (
    BF16,
    SIZE,
    edit_json,
    edit_weights,
    log_softmax,
    old_files,
    tiny_gpt2,
    tiny_llama,
    tiny_neox,
    tiny_qwen2,
    tiny_qwen3,
)

FIGURES = Path(__file__).with_name("transformers.json")
IDS = tuple(37 * index % SIZE for index in range(1, 61))
LLAMA3 = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
LLAMA3["original_max_position_embeddings"] = 48


def own_head(make, folder):
    tiny = make(folder, tie_word_embeddings=False)
    edit_json(folder / "config.json", tie_word_embeddings=True)
    return tiny


def head_alone(folder):
    tiny = tiny_llama(folder, tie_word_embeddings=True)
    table = tiny.weights["embed_tokens.weight"].astype(np.float32)
    edit_weights(tiny, {"lm_head.weight": table, "model.embed_tokens.weight": None})
    return tiny


def beside_old_shards(folder):
    tiny_llama(folder, shards=2, seed=1)
    return tiny_llama(folder)


KINDS = {
    "gpt2": tiny_gpt2,
    "gpt2 with bare tensor names and old tokenizer files": partial(tiny_gpt2, prefix="", tokenizer=old_files),
    "gpt2 untied, in fp16 shards": partial(tiny_gpt2, tie_word_embeddings=False, dtype=np.float16, shards=2),
    "gpt2 with its own MLP width and epsilon": partial(tiny_gpt2, n_inner=50, layer_norm_epsilon=0.01),
    "gpt2 narrower than a block": partial(tiny_gpt2, n_embd=16, n_head=2),
    "gpt2 with a head in slices": partial(tiny_gpt2, vocab_size=8193),
    "llama": tiny_llama,
    "llama tied, in bf16 shards": partial(tiny_llama, tie_word_embeddings=True, dtype=BF16, shards=3),
    "llama with grouped queries": partial(tiny_llama, num_key_value_heads=2, rope_theta=100),
    "llama with wide heads": partial(tiny_llama, head_dim=32, num_key_value_heads=1),
    "llama with narrow heads": partial(tiny_llama, head_dim=8),
    "llama with nested rotary options": partial(tiny_llama, rope_parameters={"rope_type": "default", "rope_theta": 50}),
    "llama longer than a pass": partial(tiny_llama, max_position_embeddings=300),
    "llama 3": partial(tiny_llama, rope_theta=500, rope_scaling=LLAMA3),
    "llama 3 with new keys": partial(tiny_llama, rope_parameters=LLAMA3 | {"rope_theta": 700}, num_key_value_heads=2),
    "qwen2": partial(tiny_qwen2, rope_theta=1e6, sliding_window=4, use_sliding_window=False, rope_scaling=None),
    "qwen2 tied, with new keys": partial(
        tiny_qwen2, tie_word_embeddings=True, rope_parameters={"rope_type": "default", "rope_theta": 50}
    ),
    "qwen3": partial(tiny_qwen3, rope_theta=1e6, rms_norm_eps=0.01),
    "qwen3 with new keys": partial(tiny_qwen3, rope_parameters={"rope_theta": 50}, layer_types=["full_attention"] * 2),
    "neox": tiny_neox,
    "neox with old keys": partial(tiny_neox, rotary_pct=0.5, rotary_emb_base=50, hidden_act="gelu_fast"),
    "neox with new keys": partial(tiny_neox, rope_parameters={"partial_rotary_factor": 1.0, "rope_theta": 50}),
    "neox with heads of 80": partial(tiny_neox, hidden_size=80, num_attention_heads=1),
    "neox in sequence, tied, with fewer biases": partial(
        tiny_neox, use_parallel_residual=False, tie_word_embeddings=True, attention_bias=False
    ),
    "gpt2 said to be tied, with a head of its own": partial(own_head, tiny_gpt2),
    "llama said to be tied, with a head of its own": partial(own_head, tiny_llama),
    "llama tied, with only its head stored": head_alone,
    "llama in one file, beside old shards": beside_old_shards,
}


def figures(logits):
    """A few logprobs, from the first position to the last."""
    return log_softmax(logits)[[0, 1, 7, 30, -1], [3, 50, 100, 200, 299]]


if __name__ == "__main__":
    import torch
    from transformers import AutoModelForCausalLM

    lines = []
    for kind, make in KINDS.items():
        with tempfile.TemporaryDirectory() as folder:
            model = AutoModelForCausalLM.from_pretrained(make(Path(folder)).folder, dtype=torch.float64)
            logits = model(torch.tensor([IDS])).logits[0].detach().numpy()
        lines.append(f"  {json.dumps(kind)}: {figures(logits).round(6).tolist()}")
    FIGURES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
