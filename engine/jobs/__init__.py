"""What a user can ask of a model. Each job is defined once, for Python, the command line and the app.

A job is a module of this package that sets `JOB`, or a folder whose `job.py` does.
"""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tokenwalk.engine.runner.job import Job


def find_jobs(only: str | None = None) -> "dict[str, type[Job[Any]]]":
    """The jobs by name. With `only`, no other job's module is imported."""
    found = [module for module in pkgutil.iter_modules(__path__) if only in (None, module.name)]
    return {each.name: import_module(f"{__name__}.{each.name}{'.job' if each.ispkg else ''}").JOB for each in found}
