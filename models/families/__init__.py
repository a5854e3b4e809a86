"""The architectures that run locally, one file each."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tokenwalk.models.errors import InputError
from tokenwalk.models.files.source import USE_A_SERVER

if TYPE_CHECKING:
    from tokenwalk.models.families.family import Family

FAMILIES = {"gpt2": "Gpt2", "gpt_neox": "GptNeoX", "llama": "Llama", "qwen2": "Qwen2", "qwen3": "Qwen3"}  # file: class


def family_of(model_type: object, name: str) -> "type[Family[Any]]":
    """The family that a config.json's `model_type` names."""
    if model_type is None:
        raise InputError(f"the config.json of {name} has no model_type")
    if not isinstance(model_type, str) or model_type not in FAMILIES:
        known = ", ".join(FAMILIES)
        raise InputError(f"{name} has the architecture {model_type!r:.60}; only {known} run locally. ", *USE_A_SERVER)
    family: type[Family[Any]] = getattr(import_module(f"{__name__}.{model_type}"), FAMILIES[model_type])
    return family
