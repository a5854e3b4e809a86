"""A sampler's settings as other projects take them, with those projects' own defaults switched off."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tokenwalk.engine.sampling.presets import PENALTIES, PRESETS
from tokenwalk.engine.sampling.repeats import BREAKERS
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.stages import BIAS
from tokenwalk.models.errors import InputError


class LeftOut(str):
    """The sentence on a setting that a project has no key for."""

    setting: str

    def __new__(cls, setting: str, project: str) -> "LeftOut":
        sentence = super().__new__(cls, f"{setting} is left out, as {project} cannot express it")
        sentence.setting = setting
        return sentence


class ProjectSettings(NamedTuple):
    parameters: dict[str, Any]
    losses: list[str]  # a sentence on each thing that the project cannot express


def settings_for(project: str, sampler: Sampler) -> ProjectSettings:
    """Return parameters that the project accepts, or raise `InputError` for a value that it refuses.

    The seed is left out, since no other project has our random numbers.
    """
    return PROJECTS[project](sampler)


_COMMON = ("temperature", "top-k", "top-p", "min-p")
_LARGEST_INT = 2**31 - 1  # llama.cpp's integers have 32 bits
# llama.cpp refuses a window of -1, and allocates a window whole. This one holds any context, in a few MB.
_WHOLE_TEXT = 1 << 20
_VLLM_HOTTEST = 2  # vLLM refuses a higher temperature
_LLAMA_SAMPLERS = dict.fromkeys(PENALTIES, "penalties") | {
    "dry": "dry",
    "top-n-sigma": "top_n_sigma",
    "top-k": "top_k",
    "typical-p": "typ_p",
    "top-p": "top_p",
    "min-p": "min_p",
    "xtc": "xtc",
    "temperature": "temperature",
}


def _llama_server(sampler: Sampler) -> ProjectSettings:
    stages = ["schema", BIAS, *(stage for stage in sampler.order if stage in _LLAMA_SAMPLERS)]
    samplers = list(dict.fromkeys(_LLAMA_SAMPLERS[stage] for stage in stages[2:]))
    dry, xtc = (tuple(each.name for each in sampler.stage(name).parameters) for name in ("dry", "xtc"))
    parameters = _values(sampler, *_COMMON, "typical-p", "dynatemp-range", *xtc, *dry) | _llama_penalties(sampler)
    dry_window = sampler.value("dry-penalty-last-n")
    parameters |= {
        "dry_penalty_last_n": _WHOLE_TEXT if dry_window < 0 else min(dry_window, _WHOLE_TEXT),
        "top_n_sigma": sampler.value("top-n-sigma") or -1,
        "dynatemp_exponent": sampler.value("dynatemp-exp"),
        "dry_sequence_breakers": list(BREAKERS),
        "logit_bias": [list(pair) for pair in sampler.biases],
        "mirostat": 0,
        "samplers": samplers,
    }
    # It runs the three penalties as one sampler.
    order = ["schema", BIAS, *(stage for name in samplers for stage, its in _LLAMA_SAMPLERS.items() if its == name)]
    losses = _losses("llama-server", sampler, order, dynamic=True)
    losses += _miscounted("llama-server", sampler, PRESETS[sampler.preset].last, ())
    if "schema" in sampler.active:
        parameters["json_schema"] = sampler.saved()["schema"]
        losses.append("llama-server builds its own grammar from the schema, and tries a token without it first")
    if sampler.value("dynatemp-range") and "top-n-sigma" in sampler.active:
        losses.append("llama-server's dynamic temperature may count the tokens that top-n-sigma has removed")
    if "typical-p" in sampler.active and ("top-n-sigma" in sampler.active or any(b < -60 for _, b in sampler.biases)):
        losses.append(
            "llama-server's typical-p can keep the wrong tokens once a ban or top-n-sigma leaves a probability of 0"
        )
    return ProjectSettings(parameters, losses)


def _ollama(sampler: Sampler) -> ProjectSettings:
    options = _values(sampler, *_COMMON) | _llama_penalties(sampler)  # some releases refuse any typical_p
    order = ["schema", *PENALTIES, "top-k", "top-p", "min-p", "temperature"]
    losses = _losses("Ollama", sampler, order) + _miscounted("Ollama", sampler, PRESETS[sampler.preset].last, ())
    on = set(sampler.active)
    if on & {*PENALTIES} or ("temperature" in on and sampler.value("temperature") and on & {"top-p", "min-p"}):
        losses.append(
            "for a model that Ollama runs on its own engine, not llama.cpp's, temperature comes before top-p "
            "and min-p, and the penalties may be ignored"
        )
    schema = {"format": sampler.saved()["schema"]} if "schema" in on else {}
    return ProjectSettings({"options": options} | schema, losses)


def _vllm(sampler: Sampler) -> ProjectSettings:
    if (temperature := sampler.value("temperature")) > _VLLM_HOTTEST:
        raise InputError(f"vLLM takes a temperature of at most {_VLLM_HOTTEST}, not {temperature:g}")
    preset = PRESETS["vllm"]
    parameters = _values(sampler, *_COMMON, *PENALTIES)
    parameters["top_p"] = parameters["top_p"] or _NEARLY_0
    if sampler.biases:
        parameters["logit_bias"] = sampler.saved()[BIAS]
    constraint = sampler.constraints[:1]  # it takes only one
    for name in constraint:
        parameters["structured_outputs"] = {"json" if name == "schema" else name: sampler.saved()[name]}
    order = [stage for stage in preset.order if stage in (*constraint, BIAS, *PENALTIES, *_COMMON)]
    losses = _losses("vLLM", sampler, order) + _miscounted("vLLM", sampler, 0, preset.generated_only)
    return ProjectSettings(parameters, losses)


def _transformers(sampler: Sampler) -> ProjectSettings:
    parameters: dict[str, Any] = {"do_sample": sampler.value("temperature") != 0, "num_beams": 1}
    if parameters["do_sample"]:
        parameters |= _values(sampler, *_COMMON, "typical-p") | {"epsilon_cutoff": 0.0, "eta_cutoff": 0.0}
        parameters["typical_p"] = parameters["typical_p"] or _NEARLY_0
    parameters |= _values(sampler, "repetition-penalty") | {"no_repeat_ngram_size": sampler.value("no-repeat-ngram")}
    for name in parameters.keys() & {"temperature", "repetition_penalty"}:
        parameters[name] = float(parameters[name])  # it refuses an int
    if sampler.biases:
        parameters["sequence_bias"] = [[[token], bias] for token, bias in sampler.biases]
    order = [BIAS, "repetition-penalty", "no-repeat-ngram", *_COMMON, "typical-p"]
    return ProjectSettings(
        parameters, _losses("transformers", sampler, order) + _miscounted("transformers", sampler, 0, ())
    )


_NEARLY_0 = 1e-9  # for a share that a project wants above 0; like 0, it keeps one token


def _values(sampler: Sampler, *names: str) -> dict[str, Any]:
    """Return these settings under snake-case names. A count is capped, at a size that works as any larger one."""
    values = {name.replace("-", "_"): sampler.value(name) for name in names}
    return values | {name: min(values[name], _LARGEST_INT) for name in values.keys() & {"top_k", "dry_allowed_length"}}


def _llama_penalties(sampler: Sampler) -> dict[str, Any]:
    window = {"repeat_last_n": PRESETS[sampler.preset].last or _WHOLE_TEXT}
    return {"repeat_penalty": sampler.value(PENALTIES[0]), **_values(sampler, *PENALTIES[1:]), **window}


def _losses(project: str, sampler: Sampler, order: Sequence[str], *, dynamic: bool = False) -> list[str]:
    """Name the stages that are left out or reordered. `order` has those that the project can run."""
    lacking = [stage for stage in sampler.active if stage not in order] + sampler.missing
    lacking += ["dynatemp-range"] if sampler.value("dynatemp-range") and not dynamic else []
    losses: list[str] = [LeftOut(name, project) for name in lacking]
    theirs = [stage for stage in order if stage in sampler.active]
    if theirs != [stage for stage in sampler.active if stage in order]:
        losses.append(f"{project} runs these in another order: {', '.join(theirs)}")
    return losses


def _miscounted(project: str, sampler: Sampler, last: int, generated_only: Sequence[str]) -> list[str]:
    ours, losses = PRESETS[sampler.preset], []
    for stage in PENALTIES[:1] if project == "transformers" else PENALTIES:
        if stage in sampler.active and (ours.last, stage in ours.generated_only) != (last, stage in generated_only):
            counted = "only what follows the prompt" if stage in generated_only else "the whole text"
            losses.append(f"{project}'s {stage} counts {counted}, unlike the preset {sampler.preset}")
    return losses


PROJECTS: dict[str, Callable[[Sampler], ProjectSettings]] = {
    "llama-server": _llama_server,
    "vllm": _vllm,
    "ollama": _ollama,
    "transformers": _transformers,
}
