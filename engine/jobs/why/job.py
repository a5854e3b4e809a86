"""`why`: which parts of the prompt made a reply likely, or move a pass rate."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.rows import case_of_row, cases_of
from tokenwalk.engine.counting.counter import Counting
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.jobs.why.ablation import MOST_FINER, Ablation
from tokenwalk.engine.jobs.why.parts import (
    UNITS,
    Divisible,
    PromptPart,
    TextPrompt,
    TokenPrompt,
    choose_parts,
    count_parts,
    finer,
    sentences_in,
    with_lead_in_apart,
)
from tokenwalk.engine.jobs.why.rate_ablation import RateAblation
from tokenwalk.engine.jobs.why.result import Why
from tokenwalk.engine.jobs.why.shared_text import SharedText
from tokenwalk.engine.jobs.why.target import Target, find_target
from tokenwalk.engine.options.cases import CasesOptions
from tokenwalk.engine.options.checks import CHECK_OPTIONS, CheckOptions
from tokenwalk.engine.options.output import PictureJob
from tokenwalk.engine.options.prompt import text_argument
from tokenwalk.engine.options.server import DrawOptions
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.sampling.sampler import random_seed
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.text.vocabulary import Vocabulary

SHORT_PROMPT = 24  # words
USUAL_PARTS, MOST_PARTS = 64, 256  # for a reply. Parts are joined beyond the first, and refused beyond the second.
USUAL_RATES, MOST_RATES = 16, 64  # the same for a pass rate
WALKS = 32
_SHARED_NOISE = "1"  # with an id, a case's noise does not depend on its prompt; `odds` gives this one too


class ReplyQuestion(NamedTuple):
    """Why the target follows a prompt."""

    source: Divisible
    target: Target
    within: tuple[PromptPart, ...] = ()  # if given, only the sentences or words of these parts are measured
    looks_closer: bool = False  # whether to go on to the sentences and words of what matters


class RateQuestion(NamedTuple):
    """Which parts of the text that the cases share move their pass rate. A lone prompt is one case."""

    shared: SharedText
    seed: int
    has_cases: bool = False


@dataclass(frozen=True)
class WhyJob(PictureJob[Why], CheckOptions, CasesOptions, DrawOptions):
    """Find the parts of the prompt that made a reply likely, or that move a pass rate.

    Each figure is measured by deleting that text. Give a reply, or else a check. With a table of cases, the text that
    they share is deleted from all of them. In a notebook the result shows as the coloured prompt.
    """

    prompt: str | None = text_argument("PROMPT")
    reply: str | None = text_argument("REPLY", "what the model wrote, or - for stdin; leave it out with a check")
    _: KW_ONLY
    target: str | None = option(None, "explain only these words of the reply")
    rather_than: str | None = option(None, "explain the target's lead over this text in its place")
    by: str | None = option(
        None, "what a part is; default: sentences, but words in a short prompt, and paragraphs in a long one", UNITS
    )
    n: int | None = option(None, f"with a check, how many walks for each part and case (default {WALKS})", limits.WALKS)

    def prepare(self, handle: Handle) -> ReplyQuestion | RateQuestion:
        if self.cases is not None:
            self._refuse_target()
            return self._cases_question(handle)
        only_reply_is_given = self.has_other_prompt and self.reply is None
        prompt, reply = (None, self.prompt) if only_reply_is_given else (self.prompt, self.reply)
        case = self.case_of(prompt, handle.warn)
        if (reply is None) != bool(case.checks):
            both = "" if reply is None else ", but not both"
            raise InputError(f"give a REPLY to explain, or a check{both}: ", *CHECK_OPTIONS)
        if reply is not None:
            return self._reply_question(handle, case.prompt, reply)
        self._refuse_target()
        return self._rate_question(handle, case)

    def run_on(self, handle: Handle, subject: ReplyQuestion | RateQuestion) -> Run[Why]:
        if isinstance(subject, ReplyQuestion):
            return self._of_reply(handle, subject)
        return self._of_rate(handle, subject)

    def _refuse_target(self) -> None:
        for name in ("target", "rather_than"):
            if getattr(self, name) is not None:
                raise InputError(Option(name), " is about a REPLY, so it does not go with a check")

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

    def _parts_of(self, source: Divisible) -> tuple[list[PromptPart], str]:
        usual_unit = "word" if count_parts(source.wholes, "word") <= SHORT_PROMPT else "sentence"
        parts, by = choose_parts(source.wholes, self.by, usual_unit, USUAL_PARTS, MOST_PARTS)
        return parts if self.by else with_lead_in_apart(parts, source.open_end), by

    def _rate_question(self, handle: Handle, case: Case) -> RateQuestion:
        source = _source(case.prompt, handle.vocabulary()) if case.prompt.ids else TextPrompt(case.prompt)
        return RateQuestion(SharedText([replace(case, id=_SHARED_NOISE)], [source]), case.sampler.seed)

    def _cases_question(self, handle: Handle) -> RateQuestion:
        if self.reply is not None:
            raise InputError(Option("cases"), " explains a pass rate, so it goes without a REPLY")
        seed = random_seed() if self.seed is None else self.seed
        suite = self.suite(handle.warn)
        template = suite.completed(self.template(self.prompt, handle.warn, seed))
        (cases,) = cases_of(suite, [template], handle.warn)
        if bare := next((case for case in cases if not case.checks), None):
            raise InputError(f"{bare.origin} has no check; give it one, or give ", *CHECK_OPTIONS)

        def fill(edited: Prompt) -> list[Case]:
            return [case_of_row(entry, template, lambda *_: None, edited) for entry in suite.entries]

        shared = SharedText(cases, [TextPrompt(case.prompt) for case in cases], template.prompt, fill)
        if not shared.wholes:
            raise InputError("the cases share no text to delete, such as a system turn or words around a {{name}}")
        return RateQuestion(shared, seed, has_cases=True)

    def _of_rate(self, handle: Handle, question: RateQuestion) -> Run[Why]:
        shared, n, spending = question.shared, self.n or WALKS, self.spending()
        usual_unit = "word" if count_parts(shared.wholes, "sentence") == 1 else "sentence"
        parts, by = choose_parts(shared.wholes, self.by, usual_unit, USUAL_RATES, MOST_RATES)
        prompts = (1 + len(parts)) * len(shared.cases)
        walks = f"{n * prompts:,} walks, {n:,} for each of {prompts:,} prompts"
        if n * prompts > limits.MOST_WALKS:
            raise InputError(f"that is {walks}, and the limit for one run is {limits.MOST_WALKS:,}")
        drawing = self.routed([Batch(handle, shared.cases)])[0].handle
        with drawing.running(keep=self.keep) as predictor:
            model = predictor.model
        if model.can.costly and not model.can.whole_replies:
            handle.warn(f"this draws {walks}, with up to one request for each of their tokens")

        def counting_of(versions: list[list[Case]]) -> Counting:
            batches = [Batch(drawing, cases) for cases in versions]
            return Counting(batches, n, spending, keeps_walks=False, greedy_n=self.n or 1)

        ablation = RateAblation(
            shared, parts, by, has_cases=question.has_cases, seed=question.seed, model=model, spending=spending
        )
        return (yield from ablation.run(counting_of, keep=self.keep, looks_closer=self.by is None))


def _parts_within(parts: tuple[PromptPart, ...]) -> tuple[list[PromptPart], str]:
    """The sentences of these parts, or their words if each is one sentence."""
    sentences = [sentence for part in parts for sentence in sentences_in(part, MOST_FINER)]
    if len(sentences) > len(parts):
        return sentences, "sentence" if len(sentences) == count_parts(parts, "sentence") else "passage"
    words = [word for part in parts for word in finer(part, MOST_FINER) or [part]]
    return words, "word"


def _source(prompt: Prompt, vocabulary: Vocabulary) -> Divisible:
    return TextPrompt(prompt) if prompt.ids is None else TokenPrompt(vocabulary, prompt.context(vocabulary))


JOB = WhyJob
