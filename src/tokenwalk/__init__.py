"""A debugger for language model sampling.

    import tokenwalk

    gpt2 = tokenwalk.load("gpt2")
    gpt2.next("Once upon a", top=5, top_p=0.9)

Only the names in `__all__`, and the results that they give, are public.
"""

from importlib import import_module

TYPE_CHECKING = False  # importing it from typing would be most of the time that this takes
if TYPE_CHECKING:
    from tokenwalk.engine.api import Model, load
    from tokenwalk.engine.results.saved_tree import open_tree
    from tokenwalk.engine.sampling.plugins import stage
    from tokenwalk.models.errors import InputError, TokenwalkError, TokenwalkWarning

__version__ = "0.4.0"
__all__ = ["InputError", "Model", "TokenwalkError", "TokenwalkWarning", "load", "open_tree", "stage"]

_HOMES = {
    "InputError": "tokenwalk.models.errors",
    "Model": "tokenwalk.engine.api",
    "TokenwalkError": "tokenwalk.models.errors",
    "TokenwalkWarning": "tokenwalk.models.errors",
    "load": "tokenwalk.engine.api",
    "open_tree": "tokenwalk.engine.results.saved_tree",
    "stage": "tokenwalk.engine.sampling.plugins",
}

if not TYPE_CHECKING:  # a type checker would take any name for one of ours

    def __getattr__(name: str) -> object:
        """Each name is imported when it is first used, so that `import tokenwalk` costs nothing."""
        if name not in _HOMES:
            raise AttributeError(f"module 'tokenwalk' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
