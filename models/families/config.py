"""What a config.json asks for, refusing by name whatever its family does not implement."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
from msgspec import Meta, Struct

from tokenwalk.models.errors import InputError
from tokenwalk.models.files.source import USE_A_SERVER

LONGEST_CONTEXT = 8192  # attention reads the whole pool on every pass, so a CPU gains nothing from more

Size = Annotated[int, Meta(ge=1, le=1 << 21)]
Context = Annotated[int, Meta(ge=2)]
Positive = Annotated[float, Meta(gt=0, lt=1e38)]
Flag = bool | Literal[0, 1]
Implemented = Mapping[str, tuple[object, ...]]

_NEVER: Implemented = {"quantization_config": (), "auto_map": (), "pruned_heads": ({},)}


@dataclass(frozen=True)
class Shape:
    """What the exporter and the runtime need to know of any family."""

    layers: int
    width: int
    inner: int  # the width inside the MLP
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    context: int
    epsilon: float
    tied: bool


class Unsupported(Exception):
    """A config's option and its value."""


class FamilyConfig(Struct, kw_only=True):
    """A family declares the options that it reads as fields, with transformers' names and defaults."""

    # The other options that change the arithmetic, each with the values that we implement. Absent is always fine.
    implemented: ClassVar[Implemented] = {}

    def shape(self) -> Shape:
        raise NotImplementedError

    def check(self) -> None:
        """Raise `Unsupported` for what the declarations cannot express."""
        shape = self.shape()
        if shape.head_size % 8 or not shape.head_size or shape.heads % shape.kv_heads:
            raise Unsupported("attention heads", f"{shape.heads}/{shape.kv_heads} of size {shape.head_size}")

    @classmethod
    def read(cls, options: dict[str, Any], name: str) -> Self:
        given = {option: value for option, value in options.items() if value is not None}
        try:
            for option, allowed in {**cls.implemented, **_NEVER}.items():
                if option in given and given[option] not in allowed:
                    raise Unsupported(option, given[option])
            config = msgspec.convert(given, cls)
            config.check()
        except msgspec.ValidationError as error:
            raise InputError(f"the config.json of {name} cannot be used: {str(error).replace('`$.', '`')}") from None
        except Unsupported as error:
            refusal = "{} sets {} to {!r:.160}, which tokenwalk does not implement. ".format(name, *error.args)
            raise InputError(refusal, *USE_A_SERVER) from None
        return config


def head_size(width: int, heads: int) -> int:
    if width % heads:
        raise Unsupported("attention heads", f"{heads} in a width of {width}")
    return width // heads
