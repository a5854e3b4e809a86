"""A sampler from Python's keywords, which are the command line's flags with underscores."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tokenwalk.engine.sampling.declaration import Stage
from tokenwalk.engine.sampling.parameters import Schema
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.models.errors import InputError, Option


def sampler_from(keywords: Mapping[str, Any], base: Sampler | None = None) -> Sampler:
    """`base`, changed by the keywords that are not None. Any that is not a setting is refused."""
    own = keywords.get("stages") or ()
    if not isinstance(own, Sequence) or not all(isinstance(each, Stage) for each in own):
        raise InputError(Option("stages"), " must be a list of functions that are decorated with tokenwalk.stage")
    sampler = (base or Sampler()).with_stages(own)
    # A preset resets the order, and an order can name a user's stage.
    for keyword in sorted(keywords.keys() - {"stages"}, key=lambda key: (key != "preset", key == "order", key)):
        name, value = keyword.replace("_", "-"), keywords[keyword]
        found = sampler.find(name) if name not in ("preset", "order", "seed") else (None, None)
        if found is None or "-" in keyword:
            raise InputError(Option(keyword), " is not an option here")
        if value is None:
            continue
        with naming(name):
            if name == "order":
                stages = value if isinstance(value, list | tuple) else str(value).split(",")
                value = [str(stage).strip().replace("_", "-") for stage in stages]
            elif isinstance(found[1], Schema) and isinstance(value, str | os.PathLike):
                value = found[1].parse(os.fspath(value))
            sampler = sampler.updated({name: value})
    return sampler


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Turn the name at the start of a setting's error into an option, which each face spells in its own way."""
    try:
        yield
    except InputError as error:
        first, *rest = error.args
        if not first.startswith(name):
            raise
        raise InputError(Option(name.replace("-", "_")), first.removeprefix(name), *rest) from None
