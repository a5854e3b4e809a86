"""Several models in one run: the options that each takes, and a label that tells it from the others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tokenwalk.models.files.source import canonical, is_gguf, is_table, is_url
from tokenwalk.models.load import PRECISIONS, Choice, check_precision


def labels(choices: Sequence[Choice]) -> list[str]:
    """Return a unique label for each model: its name, and what sets it apart from others of that name."""
    names = [_name(choice) for choice in choices]
    found, seen = [], Counter[str]()
    for name, choice in zip(names, choices, strict=True):
        namesakes = [other for other, its in zip(choices, names, strict=True) if its == name]
        details = [
            getattr(choice, field)
            for field in ("served", "precision", "tokenizer")
            if getattr(choice, field) and len({getattr(other, field) for other in namesakes}) > 1
        ]
        label = f"{name} ({', '.join(details)})" if details else name
        seen[label] += 1
        found.append(label if seen[label] == 1 else f"{label} #{seen[label]}")
    return found


def spread(shared: Choice, names: Sequence[str]) -> list[Choice]:
    """Return a choice for each name, with those of the `shared` options that apply to its kind of model.

    An option that applies to none of them is left in place, to be refused.
    """
    local = [name for name in names if not (is_url(name) or is_table(name) or is_gguf(name))]
    if not is_url(shared.name):  # the key then goes to the first server
        shared = replace(shared, name=next(filter(is_url, names), shared.name))
    choices = []
    for name in names:
        choice = shared.beside(name)
        if not is_url(name) and any(map(is_url, names)):
            choice = replace(choice, served=None, tokenizer=None)
        if local and name not in local:
            choice = replace(choice, precision=PRECISIONS[0])
        check_precision(name, choice.precision)
        choices.append(choice)
    return choices


def _name(choice: Choice) -> str:
    return choice.name if choice.source is not None else canonical(choice.name)
