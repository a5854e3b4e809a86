"""A model's tensors, read one at a time from safetensors. Pickles are never opened."""

import re
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from tokenwalk.models.errors import InputError
from tokenwalk.models.files.source import USE_A_SERVER, Source, read_json

SINGLE_FILE, INDEX_FILE = "model.safetensors", "model.safetensors.index.json"
_BUFFER = re.compile(r"(attn|attention)\.(masked_)?bias$|rotary_emb\.inv_freq$")  # stored by some, but never learned


def _weight_files(source: Source) -> list[str]:
    """The single file if there is one, as transformers chooses, and else the shards."""
    if source.has(SINGLE_FILE):
        return [SINGLE_FILE]
    shards = read_json(source, INDEX_FILE).get("weight_map") or {"": SINGLE_FILE}
    if not isinstance(shards, dict):
        raise InputError(f"weight_map in the {INDEX_FILE} of {source.name} is not a JSON object")
    return sorted(set(map(str, shards.values())))


class Tensors:
    """Tensors are known by their names without `prefix`."""

    def __init__(self, source: Source, prefix: str) -> None:
        self.name = source.name
        self._places: dict[str, tuple[Path, str]] = {}
        for shard in _weight_files(source):
            path = source.file(shard, needed=True) if Path(shard).name == shard else None
            if path is None:
                raise InputError(
                    f"{source.name} has no {shard}. Only safetensors weights are read, never pickles: "
                    "transformers' save_pretrained writes a folder of them."
                )
            try:
                with safe_open(path, "numpy") as file:
                    self._places |= {key.removeprefix(prefix): (path, key) for key in file.keys()}  # noqa: SIM118
            except SafetensorError as error:
                raise InputError(f"{shard} of {source.name} is damaged: {error}") from None
        self._left = {name for name in self._places if not _BUFFER.search(name)}

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def check_all_taken(self) -> None:
        """A weight that no layer took means that the model is not the one that we would run."""
        if self._left:
            more = f" and {len(self._left) - 1:,} more" if len(self._left) > 1 else ""
            key = self._places[min(self._left)][1]
            raise InputError(
                f"{self.name} has the tensor {key:.200}{more}, which its config.json has no place for. ", *USE_A_SERVER
            )

    def take(self, name: str, *shape: int) -> NDArray[np.float32]:
        """The tensor in float32. A size of -1 in `shape` stands for any."""
        if name not in self._places:
            raise InputError(f"the weights of {self.name} have no tensor {name}")
        path, key = self._places[name]
        with safe_open(path, "numpy") as file:
            part = file.get_slice(key)
            found = tuple(part.get_shape())
            if part.get_dtype() not in ("F64", "F32", "F16", "BF16"):
                raise InputError(f"{key} of {self.name} is {part.get_dtype()}; quantised weights are not implemented")
            if len(found) != len(shape) or any(want not in (-1, size) for want, size in zip(shape, found, strict=True)):
                raise InputError(f"{key} of {self.name} has the shape {found}, but its config.json implies {shape}")
            tensor = np.asarray(file.get_tensor(key), np.float32)
        if not np.isfinite([tensor.min(initial=0), tensor.max(initial=0)]).all():
            raise InputError(f"{key} of {self.name} is damaged: it has values that are not numbers")
        self._left.discard(name)
        return tensor
