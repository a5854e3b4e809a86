"""Cases × variants, as batches for the runner."""

from collections.abc import Sequence
from dataclasses import replace

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.variants import varied
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.runner.handle import Handle, Loaded
from tokenwalk.engine.sampling.grid import Variant
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.load import PRECISIONS, Choice, check_precision
from tokenwalk.models.spec import spread


def batches_of(handle: Handle, variants: Sequence[Variant], cases: Sequence[Sequence[Case]]) -> list[Batch[Case]]:
    """A batch for each variant. `cases` has, for each, the cases with that variant's prompt."""
    return [
        Batch(its_handle, varied(its_cases, variant.settings), variant)
        for variant, its_handle, its_cases in zip(variants, _handles(handle, variants), cases, strict=True)
    ]


def _handles(handle: Handle, variants: Sequence[Variant]) -> list[Handle]:
    """Each variant's model. Variants of one model share a handle, so that it is loaded once."""
    known: dict[Choice, Handle] = {handle.choice: handle}
    names = [str(each.others["model"]) for each in variants if not isinstance(each.others.get("model"), Loaded | None)]
    choices, handles = dict(zip(names, spread(handle.choice, names), strict=True)), []
    for variant in variants:
        model = variant.others.get("model")
        if model is None or isinstance(model, Loaded):
            choice = known.setdefault((own := handle.named(model, "model")).choice, own).choice
        else:
            choice = choices[str(model)]
        if (precision := variant.others.get("precision")) is not None:
            if precision not in PRECISIONS:
                raise InputError(
                    Option("vary"), f": precision must be {' or '.join(PRECISIONS)}, not {precision!r:.40}"
                )
            check_precision(choice.name, precision)
            choice = replace(choice, precision=precision)
        handles.append(known.setdefault(choice, handle.other(choice)))
    return handles
