"""The checkpoints that release 0.1.0 exported wrongly."""

import re

from tokenwalk.models.files.source import Source
from tokenwalk.models.files.weights import BUFFER, INDEX_FILE, SINGLE_FILE, weight_files

_TAKEN = re.compile(
    r"(transformer\.)?(wte|wpe|ln_f|h\.\d+\.(ln_[12]|attn\.c_(attn|proj)|mlp\.c_(fc|proj)))\.(weight|bias)"
    r"|(model\.)?(embed_tokens|norm|layers\.\d+\.(\w+_layernorm|self_attn\.[qkvo]_proj|mlp\.\w+_proj))\.weight"
)


def may_be_misread(source: Source, *, tied: bool) -> bool:
    """It took shards over a single file, and passed over a tied model's head and any tensor that it did not know."""
    if source.has(SINGLE_FILE) and source.has(INDEX_FILE):
        return True
    names = [name for file in weight_files(source) for name in source.tensor_names(file)]
    return not all(
        _TAKEN.fullmatch(name) or BUFFER.search(name) or (name == "lm_head.weight" and not tied) for name in names
    )
