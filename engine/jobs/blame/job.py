"""`blame`: at which token a reply's outcome was settled."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from itertools import takewhile
from typing import Any

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.records import StopReason
from tokenwalk.engine.counting.trials import RateFields, rate_fields, unfinished
from tokenwalk.engine.jobs.blame.search import SPARE_TOKENS, Inquiry, check_size
from tokenwalk.engine.jobs.odds.job import OddsJob
from tokenwalk.engine.options.checks import CHECK_OPTIONS, CheckOptions
from tokenwalk.engine.options.prompt import text_argument
from tokenwalk.engine.results.report import Aside, Bar, Cell, Line, Section, Table
from tokenwalk.engine.results.result import ModelResult, Token, flat, made_by, token, unlisted
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.stats.rates import Rate
from tokenwalk.engine.text.spacing import spaced
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.text.vocabulary import Ids


@dataclass(frozen=True, kw_only=True)
class RatedToken(RateFields, Token):
    pass


@dataclass(frozen=True, kw_only=True)
class Blame(ModelResult):
    """The chance of passing the check after the prompt, and after each token of the reply."""

    matches: bool  # the reply itself
    start: RateFields
    tokens: tuple[RatedToken, ...]
    decisive: int | None
    instead: RatedToken | None
    seed: int
    max_tokens: int
    cut: int
    blocked: int
    _obstacles: Counter[StopReason] = unlisted()

    def rows(self) -> list[dict[str, Any]]:
        """One row for each token."""
        return [row | {"decisive": index == self.decisive} for index, row in enumerate(flat(self.tokens))]

    def report(self) -> Iterator[Section]:
        yield Aside(f"seed {self.seed}")
        lines = [Line(("", "(the prompt)", str(self.start.rate), Bar(self.start.share), ""))]
        for index, each in enumerate(self.tokens):
            mark = "< decisive" if index == self.decisive else ""
            lines.append(Line((index, each.bytes, str(each.rate), Bar(each.share), mark)))
        yield Table((">", "after", ">pass (95%)", "", ""), lines)
        yield self.conclusion()
        yield from unfinished(self.cut, self.max_tokens, self._obstacles)

    def conclusion(self) -> list[Cell]:
        opening = f"The reply {'passes' if self.matches else 'fails'}. "
        if self.decisive is None:
            return [opening, "No token moved the chance by more than the noise; more walks may find one."]
        name = self.tokens[self.decisive].bytes if self.decisive < len(self.tokens) else "Ending there"
        other: list[Cell] = (
            [" After ", self.instead.bytes, f" instead, {self.instead.rate} pass."] if self.instead else []
        )
        return [opening, name, " decided it.", *other]


@dataclass(frozen=True)
class BlameJob(Job[Blame], CheckOptions):
    """Find the token at which a reply came to pass or fail a check.

    It estimates the chance of passing after each token, and names the one that would have changed the outcome.
    """

    prompt: str | None = text_argument("PROMPT")
    reply: str | None = text_argument(
        "REPLY", "what the model wrote, or - for stdin; default: the commonest that fails"
    )
    _: KW_ONLY
    n: int = option(32, "how many walks judge each place", limits.WALKS)
    max_tokens: int | None = option(
        None,
        f"the length of each walk, with the reply (default: the reply's + {SPARE_TOKENS}; in a chat, the whole turn)",
        limits.LENGTH,
    )
    _reply: Ids | None = None  # the app's, as it was drawn

    def run(self, handle: Handle) -> Run[Blame]:
        prompt, reply = (
            (None, self.prompt) if self.has_other_prompt and self.reply is None else (self.prompt, self.reply)
        )
        case = self.case_of(prompt, handle.warn)
        if not case.checks:
            raise InputError("blame needs a check: ", *CHECK_OPTIONS)
        tokens = self._reply or ()
        if reply is None and self._reply is None:
            case, tokens = yield from self._commonest_failure(handle, case)
        with handle.running(case.sampler, keep=self.keep) as predictor:
            vocabulary = predictor.vocabulary
            start = case.start(vocabulary)
            if reply is not None:
                ids, replies = tuple(start.text.ids), [reply]
                if not self.verbatim:
                    ids, replies = spaced(vocabulary, ids, replies)
                start, tokens = case.start(vocabulary, ids), case.prompt.of(replies[0]).tokens(vocabulary, after=ids)
            tokens = tuple(takewhile(lambda each: each not in vocabulary.ends, tokens))
            check_size(len(tokens), self.n)
            plan = case.plan(start, max(len(tokens) + SPARE_TOKENS, limits.TURN_LENGTH if start.is_chat else 0))
            if plan.length < len(tokens):
                raise InputError(Option("max_tokens"), f" counts the whole reply, which has {len(tokens):,} tokens")
            if top := predictor.model.can.top:
                handle.warn(f"the draws come from the server's top {top} tokens, so every figure is for that top-k")
            judge = case.judge(start)
            assert judge
            inquiry = Inquiry(plan, tokens, judge, self.n, length_counts=case.length_counts(start))
            for done, total in inquiry.run(predictor):
                yield Progress("Blaming", done, total)
        verdict = inquiry.verdict
        assert verdict

        def rated(id: int, rate: Rate) -> RatedToken:
            return RatedToken(**token(vocabulary, id), **rate_fields(rate))

        return Blame(
            **made_by(predictor),
            matches=verdict.passes,
            start=RateFields(**rate_fields(verdict.rates[0])),
            tokens=tuple(map(rated, tokens, verdict.rates[1:])),
            decisive=verdict.decisive,
            instead=rated(*verdict.instead) if verdict.instead else None,
            seed=case.sampler.seed,
            max_tokens=plan.length,
            cut=verdict.cut,
            blocked=verdict.blocked,
            _obstacles=verdict.obstacles,
        )

    def _commonest_failure(self, handle: Handle, case: Case) -> Run[tuple[Case, Ids]]:
        """The failing reply that `odds` lists first, and the case with the length that it was judged at."""
        with handle.running() as predictor:
            case.start(predictor.vocabulary)  # a server that has no tokens refuses this before any request
        trial = (yield from OddsJob(keep=self.keep).run_on(handle, case)).results[0]
        failure = next((each for each in trial.outcomes if each.matches is False), None)
        if failure is None or failure._tokens is None:
            raise InputError(f"none of {trial.n:,} walks fails, so give the REPLY to blame")
        return case if case.prompt.chat else replace(case, max_tokens=trial.max_tokens), failure._tokens


JOB = BlameJob
