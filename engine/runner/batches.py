"""The one runner for cases × variants. It loads one model at a time, and gives it all of its work at once."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, TypeVar

from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.sampling.grid import Variant

C = TypeVar("C")
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Batch(Generic[C]):
    """The cases of one variant, and the model that runs them."""

    handle: Handle
    cases: Iterable[C]
    variant: Variant = field(default_factory=Variant)


def run_batches(
    batches: Sequence[Batch[C]], work: Callable[[Predictor, list[Batch[C]]], Iterator[T]], *, keep: int | None
) -> Generator[T, None, None]:
    """Yield what `work` yields for each model and its batches. A model loaded here is freed before the next."""
    handles = list(dict.fromkeys(batch.handle for batch in batches))
    for handle in handles[1:]:
        handle.vocabulary()  # a mistyped name should not show after an hour's work
    for handle in handles:
        borrowed = handle.predictor is not None
        with handle.running(keep=keep) as predictor:
            yield from work(predictor, [batch for batch in batches if batch.handle is handle])
        del predictor
        if len(handles) > 1 and not borrowed:
            handle.predictor = None


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """The items in lists that are long enough to fill the model's passes, and short enough to hold."""
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk
