"""`why`: which parts of the prompt made a reply likely, or move a pass rate."""

from collections import Counter
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.counter import Counting
from tokenwalk.engine.counting.records import StopReason
from tokenwalk.engine.counting.trials import RateFields, Trial, rate_fields, unfinished
from tokenwalk.engine.counting.verdicts import compared
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.jobs.why.ablation import MOST_FINER, Ablation
from tokenwalk.engine.jobs.why.parts import (
    UNITS,
    Divisible,
    Part,
    Tokenised,
    Written,
    choose_parts,
    count_parts,
    finer,
    sentences_in,
    split,
    with_lead_in_apart,
)
from tokenwalk.engine.jobs.why.rate_result import WhyRate
from tokenwalk.engine.jobs.why.result import Measured, Why
from tokenwalk.engine.jobs.why.target import Target, find_target
from tokenwalk.engine.options.checks import CHECK_OPTIONS, CheckOptions
from tokenwalk.engine.options.output import PictureJob
from tokenwalk.engine.options.prompt import text_argument
from tokenwalk.engine.options.server import DrawOptions
from tokenwalk.engine.runner.batches import Batch, run_batches
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.text.vocabulary import Vocabulary

SHORT_PROMPT = 24  # words
USUAL_PARTS, MOST_PARTS = 64, 256  # for a reply: beyond which sentences are joined; and which `by` may ask for
USUAL_RATES, MOST_RATES = 16, 64  # the same for a pass rate
WALKS = 32
_SHARED_NOISE = "1"  # the id that `odds` gives a case whose prompt varies


class ReplyQuestion(NamedTuple):
    """Why the target follows a prompt."""

    source: Divisible
    target: Target
    within: tuple[Part, ...] = ()  # if given, only the sentences or words of these parts are measured
    looks_closer: bool = False  # whether to go on to the sentences and words of what matters


@dataclass(frozen=True)
class WhyJob(PictureJob[Why], CheckOptions, DrawOptions):
    """Find the parts of the prompt that made a reply likely, or that move a pass rate.

    Each figure is measured by deleting that text. Give a reply, or else a check. In a notebook the result shows as the
    coloured prompt.
    """

    prompt: str | None = text_argument("PROMPT")
    reply: str | None = text_argument("REPLY", "what the model wrote, or - for stdin; leave it out with a check")
    _: KW_ONLY
    target: str | None = option(None, "explain only these words of the reply")
    rather_than: str | None = option(None, "explain the target's lead over this text in its place")
    by: str | None = option(
        None, "what a part is; default: sentences, but words in a short prompt, and paragraphs in a long one", UNITS
    )
    n: int | None = option(None, f"with a check, how many walks for each part (default {WALKS})", limits.WALKS)

    def prepare(self, handle: Handle) -> ReplyQuestion | Case:
        only_reply_is_given = self.has_other_prompt and self.reply is None
        prompt, reply = (None, self.prompt) if only_reply_is_given else (self.prompt, self.reply)
        case = self.case_of(prompt, handle.warn)
        if (reply is None) != bool(case.checks):
            both = "" if reply is None else ", but not both"
            raise InputError(f"give a REPLY to explain, or a check{both}: ", *CHECK_OPTIONS)
        if reply is not None:
            return self._reply_question(handle, case.prompt, reply)
        for name in ("target", "rather_than"):
            if getattr(self, name) is not None:
                raise InputError(Option(name), " is about a REPLY, so it does not go with a check")
        return case

    def run_on(self, handle: Handle, subject: ReplyQuestion | Case) -> Run[Why]:
        if isinstance(subject, ReplyQuestion):
            return self._of_reply(handle, subject)
        return self._of_rate(handle, subject)

    def _reply_question(self, handle: Handle, prompt: Prompt, reply: str) -> ReplyQuestion:
        for name in sorted(self.settings(handle.warn)) + ["n"] * (self.n is not None):
            handle.warn(Option(name), " is for the walks of a check; a reply's figures are the model's own")
        texts = {"the REPLY": reply, Option("target"): self.target, Option("rather_than"): self.rather_than}
        for name, text in texts.items():
            if text == "":
                raise InputError(name, " is empty")
        with handle.running(keep=self.keep) as predictor:
            vocabulary = predictor.vocabulary
        prompt, target = find_target(vocabulary, prompt, reply, self.target, self.rather_than, verbatim=self.verbatim)
        return ReplyQuestion(_source(prompt, vocabulary), target, looks_closer=self.by is None)

    def _of_reply(self, handle: Handle, question: ReplyQuestion) -> Run[Why]:
        source, target = question.source, question.target
        with handle.running(keep=self.keep) as predictor:
            length = len(source.prompt().context(predictor.vocabulary)) + len(target.before)
            length += max(len(target.tokens), len(target.rival))
            if not predictor.can_follow(length - 1):
                raise predictor.too_long(length, "the prompt and the reply have")
            if length - 1 > predictor.model.context:
                handle.warn("the text is longer than the context, so a deletion also changes how much of it is seen")
            parts, by = _parts_within(question.within) if question.within else self._parts_of(source)
            ablation = Ablation(predictor, source, target, parts, by)
            finds_cause = not question.within or by != "word"
            return (
                yield from ablation.run(finds_cause=finds_cause, looks_closer=question.looks_closer and by != "word")
            )

    def _parts_of(self, source: Divisible) -> tuple[list[Part], str]:
        usual_unit = "word" if count_parts(source.wholes, "word") <= SHORT_PROMPT else "sentence"
        parts, by = choose_parts(source.wholes, self.by, usual_unit, USUAL_PARTS, MOST_PARTS)
        return parts if self.by else with_lead_in_apart(parts, source.open_end), by

    def _of_rate(self, handle: Handle, case: Case) -> Run[Why]:
        source = _source(case.prompt, handle.vocabulary()) if case.prompt.ids else Written(case.prompt)
        sentences = sum(len(split(whole, "sentence")) for whole in source.wholes)
        parts, by = choose_parts(
            source.wholes, self.by, "word" if sentences == 1 else "sentence", USUAL_RATES, MOST_RATES
        )
        prompts = [source.prompt(), *(source.prompt([part]) for part in parts)]
        batches = self.routed([Batch(handle, [replace(case, prompt=each, id=_SHARED_NOISE)]) for each in prompts])
        n = self.n or WALKS
        with batches[0].handle.running(keep=self.keep) as predictor:
            model = predictor.model
        if model.can.costly:
            walks = f"{n * len(batches):,} walks, {n:,} for each of {len(batches)} prompts"
            handle.warn(f"this draws {walks}, with up to one request for each of their tokens")
        counting = Counting(batches, n, self.spending(), keeps_walks=False)
        yield from run_batches(batches, counting.work, keep=self.keep)
        first, *others = trials = [trial for (trial,) in counting.trials.values() if trial]
        obstacles = sum((trial.stop_reasons for trial in trials), Counter[StopReason]())
        return WhyRate(
            model=first.model,
            precision=first.precision,
            by=by,
            start=_rate(first),
            parts=tuple(
                _rated(part, compared(first, trial, len(parts))) for part, trial in zip(parts, others, strict=True)
            ),
            seed=case.sampler.seed,
            _remarks=tuple(unfinished(sum(trial.cut for trial in trials), first.max_tokens, obstacles)),
            _model=model.identity,
        )


def _parts_within(parts: tuple[Part, ...]) -> tuple[list[Part], str]:
    """The sentences of these parts, or their words if each is one sentence."""
    sentences = [sentence for part in parts for sentence in sentences_in(part, MOST_FINER)]
    if len(sentences) > len(parts):
        return sentences, "sentence" if len(sentences) == count_parts(parts, "sentence") else "passage"
    words = [word for part in parts for word in finer(part, MOST_FINER) or [part]]
    return words, "word"


def _source(prompt: Prompt, vocabulary: Vocabulary) -> Divisible:
    return Written(prompt) if prompt.ids is None else Tokenised(vocabulary, prompt.context(vocabulary))


def _rate(trial: Trial) -> RateFields:
    assert trial.rate
    return RateFields(**rate_fields(trial.rate))


def _rated(part: Part, trial: Trial) -> Measured:
    assert trial.comparison
    return Measured(
        text=part.text,
        turn=part.turn,
        offset=part.offset,
        tool=part.tool,
        rate=_rate(trial),
        comparison=trial.comparison,
        _part=part,
        _size=trial.comparison.change,
    )


JOB = WhyJob
