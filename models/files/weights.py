"""A model's tensors, read one at a time from safetensors. Pickles are never opened."""

from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from tokenwalk.models.errors import InputError
from tokenwalk.models.families.architecture import Architecture
from tokenwalk.models.files.source import Source, read_json

Tensor = NDArray[np.float32]


class Weights:
    def __init__(self, source: Source) -> None:
        self._name = source.name
        self._places: dict[str, tuple[Path, str]] = {}
        shards = read_json(source, "model.safetensors.index.json").get("weight_map") or {"": "model.safetensors"}
        if not isinstance(shards, dict):
            raise InputError(f"weight_map in the model.safetensors.index.json of {source.name} is not a JSON object")
        for shard in sorted(set(map(str, shards.values()))):
            path = source.file(shard) if Path(shard).name == shard else None
            if path is None:
                raise InputError(f"{source.name} has no {shard}. Only safetensors weights are read, never pickles.")
            try:
                with safe_open(path, "numpy") as file:
                    for key in file.keys():  # noqa: SIM118
                        self._places[key.removeprefix("transformer.").removeprefix("model.")] = (path, key)
            except SafetensorError as error:
                raise InputError(f"{shard} of {source.name} is damaged: {error}") from None

    def check(self, shape: Architecture) -> None:
        """Refuse what an export would pass over in silence."""
        if shape.family == "gpt2" and len(table := self.take("wpe.weight", -1, shape.width)) < shape.context:
            raise InputError(
                f"wpe.weight of {self._name} has the shape {table.shape}, too short for n_positions in its config.json"
            )
        for name, (_, key) in self._places.items():
            if name == "lm_head.bias" or (shape.family == "llama" and name.endswith(".bias")):
                raise InputError(f"{self._name} has the bias {key}, which tokenwalk does not implement")

    def take(self, name: str, *shape: int) -> Tensor:
        """The tensor in float32. A size of -1 in `shape` stands for any."""
        if name not in self._places:
            raise InputError(f"the weights of {self._name} have no tensor {name}")
        path, key = self._places[name]
        with safe_open(path, "numpy") as file:
            part = file.get_slice(key)
            found = tuple(part.get_shape())
            if part.get_dtype() not in ("F64", "F32", "F16", "BF16"):
                raise InputError(f"{key} of {self._name} is {part.get_dtype()}; quantised weights are not implemented")
            if len(found) != len(shape) or any(want not in (-1, size) for want, size in zip(shape, found, strict=True)):
                raise InputError(f"{key} of {self._name} has the shape {found}, but its config.json implies {shape}")
            tensor = np.asarray(file.get_tensor(key), np.float32)
        if not np.isfinite([tensor.min(initial=0), tensor.max(initial=0)]).all():
            raise InputError(f"{key} of {self._name} is damaged: it has values that are not numbers")
        return tensor
