"""`blame`: at which token a reply's outcome was settled."""

from contextlib import closing
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case, Start
from tokenwalk.engine.cases.defaults import sampler_line, with_default_sampler
from tokenwalk.engine.counting.trials import Counted, RateFields, rate_fields
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Plan
from tokenwalk.engine.jobs.blame.places import PlaceWalks
from tokenwalk.engine.jobs.blame.result import Blame, RatedToken
from tokenwalk.engine.jobs.blame.scouting import LONGEST_SENTENCE
from tokenwalk.engine.jobs.blame.search import BlameSearch, SentenceSearch, TokenSearch
from tokenwalk.engine.jobs.odds.job import OddsJob
from tokenwalk.engine.options.checks import CHECK_OPTIONS, CheckOptions
from tokenwalk.engine.options.prompt import text_argument
from tokenwalk.engine.results.report import spell
from tokenwalk.engine.results.result import made_by, token
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.stats.rates import Rate
from tokenwalk.engine.text.spacing import spaced
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

SPARE_TOKENS = 32  # by default, a walk may be this much longer than the reply
MOST_DRAWS = 1_000_000  # the reply's tokens times the walks for each
_SEARCHES = {"sentence": SentenceSearch, "token": TokenSearch}


class Blamed(NamedTuple):
    """A case, and its reply as text or as the tokens that were drawn. Without one, the commonest failure is taken."""

    case: Case
    reply: str | Ids | None


@dataclass(frozen=True)
class BlameJob(Job[Blame], CheckOptions):
    """Find the token at which a reply came to pass or fail a check.

    It estimates the chance of passing along the reply, and names the token that would have changed the outcome. In a
    long reply it finds the sentence first.
    """

    prompt: str | None = text_argument("PROMPT")
    reply: str | None = text_argument(
        "REPLY", "what the model wrote, or - for stdin; default: the commonest that fails"
    )
    _: KW_ONLY
    n: int = option(32, "how many walks judge a place", limits.WALKS)
    by: str | None = option(
        None,
        f"find the sentence first, or measure every token; default: sentence, if over {LONGEST_SENTENCE} tokens",
        tuple(_SEARCHES),
    )
    max_tokens: int | None = option(
        None,
        f"the length of each walk, with the reply (default: the reply's + {SPARE_TOKENS}; in a chat, the whole turn)",
        limits.LENGTH,
    )

    def prepare(self, handle: Handle) -> Blamed:
        only_reply_is_given = self.has_other_prompt and self.reply is None
        prompt, reply = (None, self.prompt) if only_reply_is_given else (self.prompt, self.reply)
        case = self.case_of(prompt, handle.warn)
        if not case.checks:
            raise InputError("blame needs a check: ", *CHECK_OPTIONS)
        return Blamed(case, reply)

    def run_on(self, handle: Handle, subject: Blamed) -> Run[Blame]:
        case, reply = subject
        if reply is None:
            case, reply = yield from self._commonest_failure(handle, case)
        with handle.running(case.sampler, keep=self.keep) as predictor:
            case = with_default_sampler(case, predictor.model, predictor.warn)
            start, tokens = self._tokenised(predictor.vocabulary, case, reply)
            plan = self._plan(case, start, len(tokens))
            if top := predictor.model.can.top:
                handle.warn(f"the draws come from the server's top {top} tokens, so every figure is for that top-k")
            judge = case.judge(start)
            assert judge
            places = PlaceWalks(predictor, plan, tokens, judge, length_counts=case.length_counts(start))
            by = self.by or ("sentence" if len(tokens) > LONGEST_SENTENCE else "token")
            search = _SEARCHES[by](places, self.n)
            so_far, told = partial(_result, predictor, case, plan, search, by, is_partial=True), set[range]()
            for _ in search.run():
                found = ""
                if (suspect := search.suspect) and suspect not in told and len(tokens) > len(suspect):
                    told.add(suspect)
                    found = "".join(map(spell, so_far().suspicion()))
                yield Progress(
                    "Blaming", places.work_done, places.work_begun + search.work_ahead(), so_far, found=found
                )
        return _result(predictor, case, plan, search, by, is_partial=False)

    def _tokenised(self, vocabulary: Vocabulary, case: Case, reply: str | Ids) -> tuple[Start, Ids]:
        """Where the reply starts, and its tokens up to any end-of-text."""
        start = case.start(vocabulary)
        if isinstance(reply, str):
            ids = tuple(start.text.ids)
            if not self.verbatim:
                ids, (reply,) = spaced(vocabulary, ids, [reply])
            start, reply = case.start(vocabulary, ids), case.prompt.of(reply).tokens(vocabulary, after=ids)
        return start, tuple(takewhile(lambda each: each not in vocabulary.ends, reply))

    def _plan(self, case: Case, start: Start, length: int) -> Plan:
        if length * self.n > MOST_DRAWS:
            raise InputError(
                f"{length:,} tokens with {self.n:,} walks each is over the limit of {MOST_DRAWS:,}; "
                "move the reply's start into the prompt"
            )
        plan = case.plan(start, max(length + SPARE_TOKENS, limits.TURN_LENGTH if start.is_chat else 0))
        if plan.length < length:
            raise InputError(Option("max_tokens"), f" counts the whole reply, which has {length:,} tokens")
        return replace(plan, chances=False)

    def _commonest_failure(self, handle: Handle, case: Case) -> Run[tuple[Case, Ids]]:
        """A failing reply that `odds` finds, and the case with the length that it was judged at.

        It is the one that was drawn most often. If none was drawn twice, it is the likeliest, drawn or not.
        """
        with handle.running() as predictor:
            case.start(predictor.vocabulary)  # a server that has no tokens refuses this before any request
        with closing(OddsJob(keep=self.keep).run_on(handle, case)) as counting:
            try:
                while True:
                    yield Progress(*next(counting)[:3])  # without its partial result, which is no blame
            except StopIteration as end:
                trial: Counted = end.value.results[0]
        commonest = next((each for each in trial.outcomes if each.matches is False), None)
        failure = commonest if commonest and commonest.count > 1 else trial.likeliest_failure or commonest
        if failure is None or failure._tokens is None:
            raise InputError(f"none of {trial.n:,} walks fails, so give the REPLY to blame")
        return case if case.prompt.chat else replace(case, max_tokens=trial.max_tokens), failure._tokens


def _result(predictor: Predictor, case: Case, plan: Plan, search: BlameSearch, by: str, *, is_partial: bool) -> Blame:
    places, decisive = search.places, search.decisive

    def rated(id: int, rate: Rate) -> RatedToken:
        return RatedToken(**token(predictor.vocabulary, id), **rate_fields(rate))

    return Blame(
        **made_by(predictor),
        matches=places.reply_passes,
        by=by,
        start=RateFields(**rate_fields(search.rate(0))),
        tokens=tuple(rated(id, search.rate(place)) for place, id in enumerate(places.reply, 1)),
        decisive=decisive.start if decisive and len(decisive) == 1 else None,
        decisive_span=(decisive[0], decisive[-1]) if decisive else None,
        instead=rated(*search.instead) if search.instead else None,
        seed=plan.sampler.seed,
        max_tokens=plan.length,
        cut=places.finishes["length"],
        blocked=places.finishes["blocked"],
        partial=is_partial,
        _sampler_line=sampler_line(case, predictor.model),
        _suspect=search.suspect,
        _stop_reasons=places.stop_reasons.copy(),
        _model=predictor.model.identity,
    )


JOB = BlameJob
