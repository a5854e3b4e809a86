"""The kinds of check. Each file here holds one subclass of `Rule`, and needs to be named nowhere else."""

import importlib
import pkgutil
from functools import cache

from tokenwalk.engine.checks.rule import Rule


@cache
def rules() -> dict[str, type[Rule]]:
    """The class of each kind of check."""
    modules = [importlib.import_module(each.name) for each in pkgutil.iter_modules(__path__, f"{__name__}.")]
    names = {module.__name__ for module in modules}
    found = {rule.kind: rule for rule in Rule.__subclasses__() if rule.__module__ in names}
    return dict(sorted(found.items()))


@cache
def keywords() -> dict[str, str]:
    """The kind of check that each keyword gives, such as "not-match" for `not_match`."""
    named = []
    for kind, rule in rules().items():
        named += [kind, f"not-{kind}"] if rule.opposite_help else [kind]
    return {kind.replace("-", "_"): kind for kind in named}


def rule_of(kind: str) -> type[Rule]:
    """The class of a kind, or of its opposite."""
    if (rule := rules().get(kind.removeprefix("not-"))) is None:
        raise ValueError(f"{kind:.40} is not a kind of check")
    return rule
