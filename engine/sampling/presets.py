"""How other projects order their stages, and which tokens their penalties count. A preset never sets a value."""

from dataclasses import dataclass, replace

from tokenwalk.engine.sampling.declaration import Context
from tokenwalk.engine.sampling.stages import BIAS, STAGES

PENALTIES = ("repetition-penalty", "presence-penalty", "frequency-penalty")


@dataclass(frozen=True)
class Preset:
    order: tuple[str, ...]
    help: str
    generated_only: tuple[str, ...] = ()  # the penalties that do not count the prompt
    last: int = 0  # if set, the penalties count only this many tokens

    def context_for(self, stage: str, context: Context) -> Context:
        """With as much of the text counted as this stage counts."""
        if not (self.last or stage in self.generated_only):
            return context
        # To ask whether a prompt's own token could have been drawn is to take the prompt as written too.
        skips = stage in self.generated_only and context.prompt_length <= len(context.text)
        recent = len(context.text) - self.last if self.last else 0
        return replace(context, counted_from=max(context.prompt_length * skips, recent))


_FORBIDDING = ("regex", "schema", "ban-text", BIAS)
_FIRST = (*_FORBIDDING, *PENALTIES, "dry", "no-repeat-ngram")

PRESETS = {
    "default": Preset(tuple(STAGES), "penalties count the whole text"),
    "transformers": Preset(
        (*_FORBIDDING, PENALTIES[0], "no-repeat-ngram", *PENALTIES[1:], "dry", *tuple(STAGES)[len(_FIRST) :]),
        "penalties count the whole text",
    ),
    "vllm": Preset(
        (*_FIRST, "temperature", "top-n-sigma", "min-p", "top-k", "top-p", "typical-p", "xtc"),
        "two penalties skip the prompt",
        generated_only=PENALTIES[1:],
    ),
    "llama.cpp": Preset(
        (*_FIRST, "top-n-sigma", "top-k", "typical-p", "top-p", "min-p", "xtc", "temperature"),
        "penalties count the last 64",
        last=64,
    ),
}
