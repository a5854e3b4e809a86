"""GGUF files: GPT-2 and SmolLM2, so that llama.cpp runs the very models that ONNX Runtime does, and tiny models."""

import json
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import gguf
import ml_dtypes  # noqa: F401 (it gives NumPy the bfloat16 that SmolLM2 is stored in)
import numpy as np
from filelock import FileLock
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from platformdirs import user_cache_dir
from safetensors import safe_open

from tests.support.llama_server import llama_program
from tokenwalk.models.files.source import PINNED
from tokenwalk.models.servers.gguf import Metadata

Kind = Literal["f32", "q8_0"]

_FILES = ("config.json", "vocab.json", "merges.txt", "model.safetensors")
_FILE_TYPES = {"f32": gguf.LlamaFileType.ALL_F32, "q8_0": gguf.LlamaFileType.MOSTLY_Q8_0}
_BLOCK_NAMES = {
    "ln_1": "attn_norm",
    "attn.c_attn": "attn_qkv",
    "attn.c_proj": "attn_output",
    "ln_2": "ffn_norm",
    "mlp.c_fc": "ffn_up",
    "mlp.c_proj": "ffn_down",
}
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM2_360M = "HuggingFaceTB/SmolLM2-360M-Instruct"
_LLAMA_NAMES = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def gpt2_gguf(kind: Kind) -> Path:
    """The pinned GPT-2, downloaded and written on first use."""
    repository, revision = PINNED["gpt2"]

    def write(path: Path) -> None:
        files = [Path(hf_hub_download(repository, name, revision=revision)) for name in _FILES]
        write_gguf(files[0].parent, path, kind)

    return _cached(f"gpt2-{revision[:12]}-{kind}.gguf", write)


def smollm2_gguf(kind: str, repository: str = SMOLLM2) -> Path:
    """SmolLM2 in "f32" or any type of llama-quantize, such as "Q4_0", made on first use."""

    def quantise(path: Path) -> None:
        command = [llama_program("llama-quantize"), smollm2_gguf("f32", repository), path, kind, "1"]
        subprocess.run(command, check=True, capture_output=True)

    write = partial(_write_smollm2, repository) if kind == "f32" else quantise
    return _cached(f"{Path(repository).name}-{kind}.gguf", write)


def _cached(name: str, write: Callable[[Path], None]) -> Path:
    path = Path(user_cache_dir("tokenwalk-tests"), name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            write(path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
    return path


def _write_smollm2(repository: str, path: Path) -> None:
    config, tokenizer, settings = (
        json.loads(Path(hf_hub_download(repository, f"{name}.json")).read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    ids, controls = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in controls else gguf.TokenType.NORMAL for i in range(len(ids))]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])
    names = {"embed_tokens": "token_embd", "norm": "output_norm"}
    for layer in range(config["num_hidden_layers"]):
        names |= {f"layers.{layer}.{theirs}": f"blk.{layer}.{ours}" for theirs, ours in _LLAMA_NAMES.items()}
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    with safe_open(hf_hub_download(repository, "model.safetensors"), "numpy") as file:
        for theirs, ours in names.items():
            tensor = file.get_tensor(f"model.{theirs}.weight").astype(np.float32)
            if ours.endswith(("attn_q", "attn_k")):  # llama.cpp rotates neighbours, and transformers a head's halves
                tensor = tensor.reshape(-1, 2, half, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            writer.add_tensor(f"{ours}.weight", tensor)
    _finish(writer)


def _finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def sentencepiece_gguf(path: Path, architecture: str = "llama", **options: Any) -> Path:
    """What GPT-2 lacks: a beginning-of-text token, a space before each text, an end of turn and a chat template."""
    kinds = gguf.TokenType
    tokens = {"<unk>": kinds.UNKNOWN} | dict.fromkeys(["<s>", "</s>", "<|im_end|>", "[USER]"], kinds.CONTROL)
    tokens |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    tokens |= dict.fromkeys(["▁", "a", "▁a", "<", ">", "b", "<b", "<b>"], kinds.NORMAL)
    facts = Metadata("llama", list(tokens), list(tokens.values()), 2, bos_token_id=1, scores=[0.0] * len(tokens))
    template = "{{ bos_token }}{% for m in messages %}[USER]{{ m.content }}<|im_end|>{% endfor %}"
    return tiny_gguf(path, facts, architecture=architecture, **({"template": template} | options))


def tiny_gguf(
    path: Path,
    facts: Metadata,
    template: str | None = None,
    architecture: str = "llama",
    context: int = 256,
    seed: int = 0,
    causal: bool = True,
    tensors_per_file: int = 0,  # splits the file
    scale: float = 1.0,  # of the blocks' matrices. Below 1, rounding moves the logits less.
    top_k: int = 0,  # of its own sampler
    suppressed: tuple[int, ...] = (),
) -> Path:
    """Random weights under this tokenizer, for an architecture of `_tiny_blocks`."""
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=tensors_per_file)
    if suppressed:
        writer.add_array("tokenizer.ggml.suppress_tokens", list(suppressed))
    if top_k:
        writer.add_int32("general.sampling.top_k", top_k)
    if not causal:
        writer.add_causal_attention(False)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(context)
    writer.add_embedding_length(32)
    writer.add_feed_forward_length(32)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model(facts.model)
    if facts.pre and facts.model == "gpt2":
        writer.add_tokenizer_pre(facts.pre)
    writer.add_token_list(facts.tokens)
    writer.add_token_types(facts.token_type)
    writer.add_token_scores(facts.scores or [])
    writer.add_token_merges(facts.merges or [])
    writer.add_bos_token_id(facts.bos_token_id)
    writer.add_eos_token_id(facts.eos_token_id)
    if template:
        writer.add_chat_template(template)
    blocks = _tiny_blocks(writer, architecture)
    writer.add_block_count(len(blocks))
    last_norm = "token_embd_norm" if architecture == "lfm2" else "output_norm"
    shapes = {"token_embd.weight": (len(facts.tokens), 32), f"{last_norm}.weight": (32,)}
    shapes |= {f"blk.{index}.{name}": shape for index, block in enumerate(blocks) for name, shape in block.items()}
    random = np.random.default_rng(seed)
    for name, shape in shapes.items():
        tensor = random.standard_normal(shape, np.float32) * (scale if len(shape) == 2 else 1)
        writer.add_tensor(name, -np.abs(tensor) / 10 if name.endswith("ssm_a") else tensor)  # a state must decay
    _finish(writer)
    return path


def _tiny_blocks(writer: gguf.GGUFWriter, architecture: str) -> list[dict[str, tuple[int, ...]]]:
    """Return each block's shapes. gemma2 has a sliding window, mamba is recurrent, and lfm2 is a hybrid."""

    def weights(names: str, *shape: int) -> dict[str, tuple[int, ...]]:
        return {f"{name}.weight": shape for name in names.split()}

    norms = weights("attn_norm ffn_norm", 32)
    attention, mlp = weights("attn_q attn_k attn_v attn_output", 32, 32), weights("ffn_gate ffn_up ffn_down", 32, 32)
    if architecture == "gemma2":
        writer.add_sliding_window(8)
        return [norms | attention | mlp | weights("post_attention_norm post_ffw_norm", 32)] * 2
    if architecture == "lfm2":
        writer.add_head_count_kv([0, 1])
        writer.add_shortconv_l_cache(3)
        convolution = weights("shortconv.conv", 32, 3) | weights("shortconv.in_proj", 96, 32)
        first = norms | mlp | convolution | weights("shortconv.out_proj", 32, 32)
        return [first, norms | attention | mlp | weights("attn_q_norm attn_k_norm", 32)]
    if architecture == "mamba":
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(64)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(4)
        block = weights("attn_norm", 32) | weights("ssm_in", 128, 32) | weights("ssm_conv1d ssm_dt", 64, 4)
        block |= weights("ssm_x", 36, 64) | weights("ssm_out", 32, 64)
        return [block | {"ssm_a": (64, 16)} | dict.fromkeys(["ssm_conv1d.bias", "ssm_dt.bias", "ssm_d"], (64,))]
    return [norms | attention | mlp]


def write_gguf(source_folder: Path, out_path: Path, kind: Kind) -> None:
    """Write the GPT-2 model whose Hub files are in `source_folder`."""
    config = json.loads((source_folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(out_path, "gpt2")
    writer.add_file_type(_FILE_TYPES[kind])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(config.get("n_inner") or 4 * config["n_embd"])
    writer.add_block_count(config["n_layer"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    _add_vocabulary(writer, source_folder, config["eos_token_id"])
    for name, tensor in _tensors(source_folder, config["n_layer"]).items():
        # llama.cpp adds positions, norms and biases as floats.
        if kind == "q8_0" and tensor.ndim == 2 and name != "position_embd.weight":
            packed = gguf.quantize(tensor, gguf.GGMLQuantizationType.Q8_0)
            writer.add_tensor(name, packed, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
        else:
            writer.add_tensor(name, tensor)
    _finish(writer)


def _add_vocabulary(writer: gguf.GGUFWriter, folder: Path, end: int) -> None:
    ids = json.loads((folder / "vocab.json").read_bytes())
    lines = (folder / "merges.txt").read_text("utf-8").split("\n")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types([gguf.TokenType.CONTROL if i == end else gguf.TokenType.NORMAL for i in range(len(ids))])
    writer.add_token_merges([line for line in lines if line and not line.startswith("#version")])
    writer.add_bos_token_id(end)
    writer.add_eos_token_id(end)
    writer.add_add_bos_token(False)


def _tensors(folder: Path, layers: int) -> dict[str, NDArray[np.float32]]:
    """By their GGUF names. There is no head, so llama.cpp ties it to the embedding."""
    with safe_open(folder / "model.safetensors", "numpy") as file:
        names = file.keys()
        stored = {name.removeprefix("transformer."): file.get_tensor(name) for name in names}
    tensors = {
        "token_embd.weight": stored["wte.weight"],
        "position_embd.weight": stored["wpe.weight"],
        "output_norm.weight": stored["ln_f.weight"],
        "output_norm.bias": stored["ln_f.bias"],
    }
    for layer in range(layers):
        for theirs, ours in _BLOCK_NAMES.items():
            tensors[f"blk.{layer}.{ours}.weight"] = stored[f"h.{layer}.{theirs}.weight"].T  # Conv1D is [in, out]
            tensors[f"blk.{layer}.{ours}.bias"] = stored[f"h.{layer}.{theirs}.bias"]
    return {name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()}
