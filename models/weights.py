"""A model's tensors, read one at a time from safetensors. Pickles are never opened."""

from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from tokenwalk.models.errors import InputError
from tokenwalk.models.source import Source, read_json

Tensor = NDArray[np.float32]


class Weights:
    def __init__(self, source: Source) -> None:
        self._name = source.name
        self._places: dict[str, tuple[Path, str]] = {}
        shards = read_json(source, "model.safetensors.index.json").get("weight_map") or {"": "model.safetensors"}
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
            return np.asarray(file.get_tensor(key), np.float32)
