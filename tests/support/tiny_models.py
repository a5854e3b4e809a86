"""Tiny folders of each family with random weights, and a plain NumPy forward pass to hold the export against."""

import json
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import load_file, save_file

SIZE = 300  # a few more rows than the tokenizers have tokens
BF16 = ml_dtypes.bfloat16
TURNS = "{{ bos_token }}{% for m in messages %}[{{ m.role }}] {{ m.content }}{{ eos_token }}{% endfor %}the reply:"


@dataclass(frozen=True)
class Tiny:
    folder: Path
    config: dict
    weights: dict  # in float64, after rounding to the stored type

    @property
    def name(self):
        return str(self.folder)

    def logits(self, ids):  # [position, vocabulary]
        forward = {"gpt2": _gpt2_forward, "gpt_neox": _neox_forward}.get(self.config["model_type"], _llama_forward)
        return forward(self.config, self.weights, list(ids))


def tiny_gpt2(folder, *, tokenizer=None, dtype=np.float32, shards=1, prefix="transformer.", seed=0, **options):
    config = {"model_type": "gpt2", "n_layer": 2, "n_embd": 48, "n_head": 3, "n_positions": 64, "vocab_size": SIZE}
    config |= {"layer_norm_epsilon": 1e-5, "tie_word_embeddings": True} | options
    width = config["n_embd"]
    inner = config.get("n_inner", 4 * width)
    shapes = {"wte.weight": (config["vocab_size"], width), "wpe.weight": (config["n_positions"], width)}
    parts = {"ln_f": (width,)}
    for layer in range(config["n_layer"]):
        block = {"ln_1": (width,), "attn.c_attn": (width, 3 * width), "attn.c_proj": (width, width)}
        block |= {"ln_2": (width,), "mlp.c_fc": (width, inner), "mlp.c_proj": (inner, width)}
        parts |= {f"h.{layer}.{name}": shape for name, shape in block.items()}
    for name, shape in parts.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return _write(folder, config, shapes, prefix, tokenizer or byte_level, dtype, shards, seed)


def tiny_llama(folder, *, tokenizer=None, dtype=np.float32, shards=1, seed=0, **options):
    config = {"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 88}
    config |= {"num_attention_heads": 4, "max_position_embeddings": 64, "vocab_size": SIZE}
    config |= {"rms_norm_eps": 1e-5, "tie_word_embeddings": False} | options
    width, inner = config["hidden_size"], config["intermediate_size"]
    heads, kv_heads, size = _llama_heads(config)
    shapes = {"embed_tokens.weight": (config["vocab_size"], width), "norm.weight": (width,)}
    for layer in range(config["num_hidden_layers"]):
        block = {
            "input_layernorm": (width,),
            "self_attn.q_proj": (heads * size, width),
            "self_attn.k_proj": (kv_heads * size, width),
            "self_attn.v_proj": (kv_heads * size, width),
            "self_attn.o_proj": (width, heads * size),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (inner, width),
            "mlp.up_proj": (inner, width),
            "mlp.down_proj": (width, inner),
        }
        if config["model_type"] == "qwen3":
            block |= {"self_attn.q_norm": (size,), "self_attn.k_norm": (size,)}
        shapes |= {f"layers.{layer}.{name}.weight": shape for name, shape in block.items()}
        if config["model_type"] == "qwen2":
            shapes |= {f"layers.{layer}.self_attn.{p}_proj.bias": block[f"self_attn.{p}_proj"][:1] for p in "qkv"}
    return _write(folder, config, shapes, "model.", tokenizer or sentencepiece, dtype, shards, seed)


def tiny_qwen2(folder, **options):
    return tiny_llama(folder, **{"model_type": "qwen2", "tokenizer": byte_level, "num_key_value_heads": 2} | options)


def tiny_qwen3(folder, **options):
    return tiny_qwen2(folder, **{"model_type": "qwen3", "head_dim": 32} | options)


def tiny_neox(folder, **options):
    config = {"model_type": "gpt_neox", "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 88}
    config |= {"num_attention_heads": 4, "max_position_embeddings": 64, "vocab_size": SIZE}
    config |= {"layer_norm_eps": 1e-5, "tie_word_embeddings": False} | options
    width, inner = config["hidden_size"], config["intermediate_size"]
    block = {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    block |= {"attention.query_key_value": (3 * width, width), "attention.dense": (width, width)}
    block |= {"mlp.dense_h_to_4h": (inner, width), "mlp.dense_4h_to_h": (width, inner)}
    parts = {f"layers.{n}.{name}": shape for n in range(config["num_hidden_layers"]) for name, shape in block.items()}
    shapes = {"embed_in.weight": (config["vocab_size"], width)}
    for name, shape in (parts | {"final_layer_norm": (width,)}).items():
        shapes[f"{name}.weight"] = shape
        if config.get("attention_bias", True) or ".attention." not in name:
            shapes[f"{name}.bias"] = shape[:1]
    return _write(folder, config, shapes, "gpt_neox.", byte_level, np.float32, 1, 0, head="embed_out.weight")


def edit_weights(tiny, changes):
    """Store these tensors, and drop those that are None."""
    path = tiny.folder / "model.safetensors"
    tensors = {name: tensor.copy() for name, tensor in load_file(path).items()} | changes
    save_file({name: tensor for name, tensor in tensors.items() if tensor is not None}, path, {"format": "pt"})


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def _write(folder, config, shapes, prefix, tokenizer, dtype, shards, seed, head="lm_head.weight"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    tokenizer(folder)
    if not config["tie_word_embeddings"]:
        shapes[head] = next(iter(shapes.values()))
    random, weights = np.random.default_rng(seed), {}
    for name, shape in shapes.items():
        is_gain = len(shape) == 1 and name.endswith("weight")
        weights[name] = (is_gain + 0.15 * random.normal(size=shape)).astype(dtype)
    stored = {(name if name == head else prefix + name): tensor for name, tensor in weights.items()}
    files = [f"model-{index + 1}-of-{shards}.safetensors" for index in range(shards)]
    places = {name: files[index % shards] if shards > 1 else "model.safetensors" for index, name in enumerate(stored)}
    for file in set(places.values()):
        save_file({name: stored[name] for name in stored if places[name] == file}, folder / file, {"format": "pt"})
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    return Tiny(folder, config, {name: tensor.astype(np.float64) for name, tensor in weights.items()})


# Tokenizers


def add_token(folder, token, text, **flags):
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    edit_json(folder / "tokenizer.json", added_tokens=[*added, _special(token, text) | flags])


def _special(token, text):
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    return {"id": token, "content": text} | flags


def _byte_level_tables():
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [chr(code) for code in (*printable, *range(256, 512 - len(printable)))]
    merges = ["Ġ t", "h e", "Ġt he", "a t", "Ġ c", "Ġc at", "Ċ Ċ"]
    texts = [*letters, *(merge.replace(" ", "") for merge in merges), "<|endoftext|>"]
    return {text: token for token, text in enumerate(texts)}, merges


def byte_level(folder):
    """GPT-2's kind, whose first 256 ids are GPT-2's own. ` the` is 258, ` cat` 261 and end-of-text 263."""
    vocab, merges = _byte_level_tables()
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    description = {
        "version": "1.0",
        "added_tokens": [_special(vocab["<|endoftext|>"], "<|endoftext|>")],
        "normalizer": None,
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocab, "merges": merges},
    }
    (folder / "tokenizer.json").write_text(json.dumps(description))


def old_files(folder):
    """The same tokenizer as `byte_level`, as vocab.json and merges.txt."""
    vocab, merges = _byte_level_tables()
    (folder / "vocab.json").write_text(json.dumps(vocab))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *merges, ""]), "utf-8")


def sentencepiece(folder, *, legacy=False):
    """Llama 2's kind: a beginning-of-text token, a space before the text, and byte fallback.

    The `legacy` form also puts a space after every special token.
    """
    merges = ["▁ t", "h e", "▁t he", "a t", "▁ c", "▁c at"]
    specials = ["<unk>", "<s>", "</s>"]
    texts = [*specials, *(f"<0x{byte:02X}>" for byte in range(256)), *"▁abcdefghijklmnopqrstuvwxyz"]
    texts += [merge.replace(" ", "") for merge in merges]
    spaces = [{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    opening = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    description = {
        "version": "1.0",
        "added_tokens": [_special(token, text) for token, text in enumerate(specials)],
        "normalizer": {"type": "Sequence", "normalizers": spaces} if legacy else None,
        "pre_tokenizer": None if legacy else metaspace,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": opening,
            "pair": [*opening, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
        },
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "fuse_unk": True,
            "byte_fallback": True,
            "vocab": {text: token for token, text in enumerate(texts)},
            "merges": merges,
        },
    }
    settings = {"bos_token": "<s>", "eos_token": {"__type": "AddedToken", "content": "</s>"}, "chat_template": TURNS}
    (folder / "tokenizer.json").write_text(json.dumps(description))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def legacy_sentencepiece(folder):
    sentencepiece(folder, legacy=True)


# The forward passes


def log_softmax(x):
    x = np.asarray(x, np.float64)
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def _by_head(x, heads):  # [position, heads × size] -> [head, position, size]
    return x.reshape(len(x), heads, -1).transpose(1, 0, 2)


def _attention(q, k, v):  # [head, position, size] each -> [position, heads × size]
    scores = q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[-1])
    causal = np.where(np.tri(q.shape[1], dtype=bool), scores, -np.inf)
    return np.hstack(list(np.exp(log_softmax(causal)) @ v))


def _layer_norm(weights, x, name, epsilon):
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)
    return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def _exact_gelu(x):
    return x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))


def _tanh_gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def _gpt2_forward(config, weights, ids):
    def linear(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x, name):
        return _layer_norm(weights, x, name, config["layer_norm_epsilon"])

    x = weights["wte.weight"][ids] + weights["wpe.weight"][: len(ids)]
    for h in (f"h.{layer}" for layer in range(config["n_layer"])):
        qkv = np.split(linear(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn"), 3, axis=1)
        x = x + linear(_attention(*(_by_head(part, config["n_head"]) for part in qkv)), f"{h}.attn.c_proj")
        x = x + linear(_tanh_gelu(linear(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc")), f"{h}.mlp.c_proj")
    return norm(x, "ln_f") @ weights.get("lm_head.weight", weights["wte.weight"]).T


def _llama_heads(config):
    heads = config["num_attention_heads"]
    return heads, config.get("num_key_value_heads", heads), config.get("head_dim", config["hidden_size"] // heads)


def _rotate(x, config, theta, share):  # [head, position, size]
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    half = int(x.shape[-1] * rope.get("partial_rotary_factor", share)) // 2
    speeds = float(rope.get("rope_theta", theta)) ** -(np.arange(half) / half)
    if rope.get("rope_type") == "llama3":
        turns = rope["original_max_position_embeddings"] * speeds / (2 * np.pi)
        speeds *= np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])
    turned = (x[..., :half] + 1j * x[..., half : 2 * half]) * np.exp(1j * np.outer(np.arange(x.shape[1]), speeds))
    return np.concatenate([turned.real, turned.imag, x[..., 2 * half :]], axis=-1)


def _linear(weights, x, name):
    return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)


def _llama_forward(config, weights, ids):
    """Qwen's too, whose biases and norms are used where the weights have them."""
    heads, kv_heads, _ = _llama_heads(config)
    linear = partial(_linear, weights)

    def norm(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + config["rms_norm_eps"]) * weights[f"{name}.weight"]

    x = weights["embed_tokens.weight"][ids]
    for h in (f"layers.{layer}" for layer in range(config["num_hidden_layers"])):
        y = norm(x, f"{h}.input_layernorm")
        q = _by_head(linear(y, f"{h}.self_attn.q_proj"), heads)
        k, v = (_by_head(linear(y, f"{h}.self_attn.{p}_proj"), kv_heads).repeat(heads // kv_heads, 0) for p in "kv")
        if f"{h}.self_attn.q_norm.weight" in weights:
            q, k = norm(q, f"{h}.self_attn.q_norm"), norm(k, f"{h}.self_attn.k_norm")
        q, k = (_rotate(part, config, config.get("rope_theta", 10000), 1) for part in (q, k))
        x = x + linear(_attention(q, k, v), f"{h}.self_attn.o_proj")
        y = norm(x, f"{h}.post_attention_layernorm")
        gate = linear(y, f"{h}.mlp.gate_proj")
        x = x + linear(gate / (1 + np.exp(-gate)) * linear(y, f"{h}.mlp.up_proj"), f"{h}.mlp.down_proj")
    return norm(x, "norm") @ weights.get("lm_head.weight", weights["embed_tokens.weight"]).T


def _neox_forward(config, weights, ids):
    linear = partial(_linear, weights)
    gelu = _exact_gelu if config.get("hidden_act", "gelu") == "gelu" else _tanh_gelu

    def norm(x, name):
        return _layer_norm(weights, x, name, config["layer_norm_eps"])

    x = weights["embed_in.weight"][ids]
    for h in (f"layers.{layer}" for layer in range(config["num_hidden_layers"])):
        qkv = linear(norm(x, f"{h}.input_layernorm"), f"{h}.attention.query_key_value")
        q, k, v = np.split(_by_head(qkv, config["num_attention_heads"]), 3, axis=-1)
        q, k = (_rotate(p, config, config.get("rotary_emb_base", 1e4), config.get("rotary_pct", 0.25)) for p in (q, k))
        attended = x + linear(_attention(q, k, v), f"{h}.attention.dense")
        y = norm(x if config.get("use_parallel_residual", True) else attended, f"{h}.post_attention_layernorm")
        x = attended + linear(gelu(linear(y, f"{h}.mlp.dense_h_to_4h")), f"{h}.mlp.dense_4h_to_h")
    return norm(x, "final_layer_norm") @ weights.get("embed_out.weight", weights["embed_in.weight"]).T
