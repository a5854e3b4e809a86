"""`load`, and the model that it gives, with a method for each command that takes a text."""

import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec

from tokenwalk.engine.jobs.blame.job import BlameJob
from tokenwalk.engine.jobs.complete import CompleteJob
from tokenwalk.engine.jobs.diff.job import DiffJob
from tokenwalk.engine.jobs.next import NextJob
from tokenwalk.engine.jobs.odds.job import OddsJob
from tokenwalk.engine.jobs.rank.job import RankJob
from tokenwalk.engine.jobs.score.job import ScoreJob
from tokenwalk.engine.jobs.search import SearchJob
from tokenwalk.engine.jobs.surprisal.job import SurprisalJob
from tokenwalk.engine.jobs.tokens import TokensJob
from tokenwalk.engine.jobs.why.job import WhyJob
from tokenwalk.engine.runner.handle import Handle, Loaded, choose
from tokenwalk.engine.runner.job import Job, R
from tokenwalk.models.files.source import DEFAULT
from tokenwalk.models.model import silent

P = ParamSpec("P")


def load(
    model: str | os.PathLike[str] = DEFAULT,
    *,
    precision: str | None = None,
    threads: int | None = None,
    served: str | None = None,
    tokenizer: str | None = None,
    progress: Callable[[str, int, int], object] | None = None,
) -> "Model":
    """Load a model, downloading and exporting it first if the cache lacks it.

    `model` is what `--model` takes: a built-in name, a Hub id, a folder, a table's TOML file or a server's URL.
    `precision` is "fp32" or "int8", for local models. `threads` is by default the cores that the process may use.
    `served` picks among a server's models, and `tokenizer` names the vocabulary where the server does not.
    `progress(what, done, total)` is called during loading and during each method's long work. A `total` of 0 is
    unknown, and an exception that it raises stops the work.

    Raises `InputError` for a model that cannot be used, and `TokenwalkError` for any other failure.
    """

    def report(what: str, done: int, total: int, *, once: bool = False) -> None:
        assert progress
        progress(what, done, total)

    handle = Handle(choose(model, precision, threads, served, tokenizer), report if progress else silent)
    with handle.running():
        return Model(handle)


class _Method(Generic[P, R]):
    """A job as a method of `Model`. A type checker takes its keywords from the job's fields."""

    def __init__(self, job: Callable[P, Job[R]]) -> None:
        kind: Any = job

        def method(self: "Model", /, *arguments: Any, **keywords: Any) -> Any:
            return kind.of(*arguments, **keywords).finish(self._handle)

        shown = [each for each in inspect.signature(job).parameters.values() if not each.name.startswith("_")]
        own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
        helps = [f"{name}: {flag.help}" for name, flag in kind.flags().items()]
        method.__signature__ = inspect.Signature([own, *shown])  # type: ignore[attr-defined]
        method.__doc__ = "\n".join([inspect.cleandoc(kind.__doc__), "", *helps])
        self._method = method

    def __set_name__(self, owner: type, name: str) -> None:
        """Give way to a plain function, which is what `help` and notebooks understand."""
        self._method.__name__, self._method.__qualname__ = name, f"{owner.__name__}.{name}"
        setattr(owner, name, self._method)

    if TYPE_CHECKING:

        def __get__(self, model: object, owner: type | None = None) -> Callable[P, R]: ...


class Model(Loaded):
    """A language model. `tokenwalk.load` makes one.

    Each method is the command of the same name. Its keywords are the command's flags with underscores, and its result
    is frozen, with the command's JSON as its fields, a `to_dict()` and flat `rows()`. Two threads may share a model:
    their calls take turns. Bad input raises `InputError`, and doubtful input gives a `TokenwalkWarning`.

    `messages`, `schema` and `match_schema` take a path, or the list or dict itself. The sampler's keywords are its
    stages, such as `temperature=0.7` and `logit_bias={13: -5}`; `stages` is a list of your own.
    """

    tokens = _Method(TokensJob)
    next = _Method(NextJob)
    score = _Method(ScoreJob)
    surprisal = _Method(SurprisalJob)
    complete = _Method(CompleteJob)
    search = _Method(SearchJob)
    rank = _Method(RankJob)
    diff = _Method(DiffJob)
    odds = _Method(OddsJob)
    blame = _Method(BlameJob)
    why = _Method(WhyJob)

    def __repr__(self) -> str:
        return f"<tokenwalk.Model {self._handle.choice.name}>"
