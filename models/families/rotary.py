"""Rotary positions: each pair of a head's channels turns at a speed of its own."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from tokenwalk.models.families.config import FamilyConfig, Positive, Unsupported

Share = Annotated[float, Meta(gt=0, le=1)]


class Rope(Struct):
    rope_type: str | None = None
    type: str = "default"  # its older name
    rope_theta: Positive | None = None
    partial_rotary_factor: Share | None = None
    factor: Positive | None = None
    low_freq_factor: Positive | None = None
    high_freq_factor: Positive | None = None
    original_max_position_embeddings: Positive | None = None

    def speeds(self, theta: float, channels: int) -> NDArray[np.float64]:
        """Radians per position, for each pair of channels."""
        speeds = (self.rope_theta or theta) ** -(np.arange(0, channels, 2) / channels)
        if (kind := self.rope_type or self.type) == "default":
            return speeds
        if kind != "llama3":
            raise Unsupported("rope_type in rope_scaling or rope_parameters", kind)
        low, high, trained = self.low_freq_factor, self.high_freq_factor, self.original_max_position_embeddings
        if not (self.factor and trained and low and high and low < high):
            raise Unsupported("rope_scaling or rope_parameters", self)
        # Pairs that turned fewer than `low` times in training are slowed, and those past `high` are left alone.
        kept = np.clip((trained * speeds / (2 * np.pi) - low) / (high - low), 0, 1)
        return speeds * (kept + (1 - kept) / self.factor)


class RotaryConfig(FamilyConfig, kw_only=True):
    rope_parameters: Rope | None = None  # as transformers 5 writes it
    rope_scaling: Rope | None = None  # its older name

    @property
    def rope(self) -> Rope:
        return next((rope for rope in (self.rope_scaling, self.rope_parameters) if rope and rope != Rope()), Rope())

    def speeds(self) -> NDArray[np.float64]:
        raise NotImplementedError

    def check(self) -> None:
        super().check()
        self.speeds()
