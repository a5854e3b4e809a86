"""`vary`: several values for some settings, and every combination of them."""

import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from tokenwalk.engine.inputs.files import Warn, as_prompt, read_text
from tokenwalk.engine.limits import SEED
from tokenwalk.engine.sampling.keywords import sampler_from
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.models.errors import InputError, Option

MOST = 256  # combinations
_FREE_TEXT = ("system", "prompt", "regex", "ban_text")  # these may hold commas, so each value is given by itself
_LABEL = 40  # characters of one value

Vary = Mapping[str, Iterable[Any]] | Iterable[str]  # keywords with their values, or texts such as "top-k=1,2"


class Variant(NamedTuple):
    label: str = ""  # as "temperature 0.7, top-p 0.9"; empty if nothing varies
    varied: dict[str, Any] = {}  # noqa: RUF012  by keyword, for JSON
    settings: dict[str, Any] = {}  # noqa: RUF012  the sampler's keywords
    others: dict[str, Any] = {}  # noqa: RUF012

    def sampler(self, base: Sampler) -> Sampler:
        return sampler_from(self.settings, base)


def variants_of(vary: Vary, base: Sampler, warn: Warn, others: Collection[str] = ()) -> list[Variant]:
    """Every combination, with the last setting changing fastest. `others` may vary besides the sampler's settings."""
    try:
        axes = _given_axes(vary) if isinstance(vary, Mapping) else _typed_axes(vary, warn)
        if not 0 < math.prod(map(len, axes.values())) <= MOST:
            raise InputError(f"there must be from 1 to {MOST} combinations")
        labels = {name: _labels(values) for name, values in axes.items()}
        variants = []
        for picks in itertools.product(*(range(len(values)) for values in axes.values())):
            values = {name: axes[name][pick] for name, pick in zip(axes, picks, strict=True)}
            variant = Variant(
                ", ".join(f"{_flag(name)} {labels[name][pick]}" for name, pick in zip(axes, picks, strict=True)),
                {name: _for_json(name, value) for name, value in values.items()},
                {name: _setting(base, name, value) for name, value in values.items() if name not in others},
                {name: value for name, value in values.items() if name in others},
            )
            variant.sampler(base)  # a bad value is refused before any work
            variants.append(variant)
    except InputError as error:
        raise InputError(Option("vary"), ": ", *error.args) from None
    return variants


def split_axes(line: str) -> list[str]:
    """The settings of a line such as "temperature=0.5,1 top-k=1,2"."""
    return [axis for axis in re.split(r"[\s;]+(?=[\w-]+=)", line.strip()) if axis]


def _keyword(name: str) -> str:
    return name.strip().lstrip("-").lower().replace("-", "_")


def _flag(keyword: str) -> str:
    return keyword.replace("_", "-")


def _given_axes(vary: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    for name, values in vary.items():
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise InputError(f"{name} must be a list, not {values!r:.40}")
    return {_keyword(str(name)): list(values) for name, values in vary.items()}


def _typed_axes(texts: Iterable[str], warn: Warn) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for text in map(str, [texts] if isinstance(texts, str) else texts):
        name, equals, values = text.partition("=")
        keyword = _keyword(name)
        if not (equals and keyword and (values.strip() or keyword in _FREE_TEXT)):
            raise InputError(f"write a setting and its values, as temperature=0.5,1, not {text!r:.40}")
        if keyword in _FREE_TEXT:
            found = [as_prompt(read_text(values[1:], warn)) if values.startswith("@") else values]
        elif re.fullmatch(r"(\s*0,\d+\b[;,]?){2,}", values):
            raise InputError(f"write {values:.40} with decimal points, and commas between the values")
        else:
            found = [value.strip() for value in values.split(",")]
        axes.setdefault(keyword, []).extend(found)
    return axes


def _setting(base: Sampler, keyword: str, value: object) -> object:
    if keyword == "regex" and (placeholder := re.search(r"(?<!\\)\{\{[^{}]+\}\}", str(value))):
        raise InputError(f"{placeholder[0]:.40} is not filled in a regex that varies; give it as ", Option("regex"))
    if not isinstance(value, str) or keyword in ("preset", "order"):
        return value
    return SEED.parse(value, keyword) if keyword == "seed" else base.parameter(_flag(keyword)).parse(value)


def _labels(values: list[Any]) -> list[str]:
    """Each value in a few words. Long ones are cut down to where they differ."""
    texts = [" ".join(str(value).split()) for value in values]
    if max(map(len, texts)) <= _LABEL and len(set(texts)) == len(texts):
        return [text or "(none)" for text in texts]
    same = sum(itertools.takewhile(bool, (len(set(letters)) == 1 for letters in zip(*texts, strict=False))))
    start = texts[0].rfind(" ", 0, same) + 1 if len(set(texts)) > 1 else 0
    return [
        f"#{number} {'…' if start else ''}{text[start : start + _LABEL]}{'…' if len(text) > start + _LABEL else ''}"
        for number, text in enumerate(texts, 1)
    ]


def _for_json(keyword: str, value: object) -> float | str:
    is_number = keyword not in (*_FREE_TEXT, "model", "messages") and re.fullmatch(r"[-+.\de]*\d\.?", str(value))
    return float(str(value)) if is_number else str(value)
