"""`next`: the candidates for one token."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tokenwalk.engine import limits
from tokenwalk.engine.cases.defaults import with_default_sampler
from tokenwalk.engine.distribution import Floats
from tokenwalk.engine.inference.lens import ROUGH, logit_lens
from tokenwalk.engine.options.output import PictureJob
from tokenwalk.engine.options.prompt import KeepOption, text_argument
from tokenwalk.engine.options.sampler import SamplerOptions
from tokenwalk.engine.pictures.bars import Bars, bars
from tokenwalk.engine.pictures.layers import Layers, layers
from tokenwalk.engine.pictures.svg import named
from tokenwalk.engine.results import notebook
from tokenwalk.engine.results.report import Cell, Chance, Line, Output, Quoted, Section, Table
from tokenwalk.engine.results.result import ModelResult, Token, flat, made_by, token, unlisted
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Progress, Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.sampling import candidates
from tokenwalk.engine.sampling.candidates import Candidates, tag
from tokenwalk.engine.sampling.grid import Vary, variants_of
from tokenwalk.engine.sampling.trace import Trace, check_sampler
from tokenwalk.engine.text.numbers import brief, show, show_share
from tokenwalk.engine.text.spacing import spacing_warnings
from tokenwalk.engine.text.tokens import label
from tokenwalk.models.errors import InputError, Option

_QUOTED = 30  # characters of a passage
_FOLLOWED = 3  # candidates in the table of layers
_MOST_WITH_LAYERS = 1000  # candidates


@dataclass(frozen=True, kw_only=True)
class Likeliest(Token):
    """The likeliest token after one block."""

    logprob: float | None


@dataclass(frozen=True, kw_only=True)
class Standing:
    """How a candidate stands after one block."""

    logprob: float | None
    rank: int | None


@dataclass(frozen=True, kw_only=True)
class ListedCandidate(Token):
    rank: int | None
    logprob: float | None
    sampler_probability: float
    removed_by: str | None
    repeats: str | None = None  # the earlier passage, ending with this token, that DRY or no-repeat-ngram objects to
    layers: tuple[Standing, ...] = ()
    sampler_logprob: float = unlisted()

    def line(self) -> Line:
        drawn = tag(self.removed_by) if self.removed_by else Chance(self.sampler_logprob)
        cells: list[Cell] = [self.rank, str(self.id), self.bytes, Chance(self.logprob), show(self.logprob, "logprob")]
        passage = self.repeats or ""
        passage = passage if len(passage) <= _QUOTED else "…" + passage[-_QUOTED:]
        return Line([*cells, drawn, passage and Quoted(passage)], self.logprob)


@dataclass(frozen=True, kw_only=True)
class NextToken(ModelResult):
    """The candidates for the next token, in the model's order."""

    entropy_bits: float | None
    kept: int | None
    candidates: tuple[ListedCandidate, ...]
    unseen_mass: float | None = None
    allowed: float | None = None  # the share of the model's probability that a constraint allows
    layers: tuple[Likeliest, ...] = ()
    logprobs: Floats = unlisted()  # by id; NaN where a server does not tell
    _favourite: ListedCandidate | None = unlisted()  # the sampler's likeliest, unless nothing can be drawn
    _listed: int | None = unlisted()  # how many tokens a server lists
    _bars: Bars = unlisted()
    _layers: Layers | None = unlisted(None)

    def to_dict(self) -> dict[str, Any]:
        """Exactly what the command prints with `--json`."""
        return super().to_dict() | ({} if self._listed is None else {"unseen_mass": self.unseen_mass})

    def rows(self) -> list[dict[str, Any]]:
        """One row for each candidate."""
        return flat(self.candidates)

    def report(self) -> Iterator[Section]:
        repeating = "would repeat" if any(each.repeats for each in self.candidates) else ""
        heads = (">rank", ">id", "token", ">model", ">logprob", ">sampler", repeating)
        yield Table(heads, [each.line() for each in self.candidates])
        rest = "entropy ?" if self.entropy_bits is None else f"entropy {self.entropy_bits:.2f} bits"
        if self.unseen_mass is not None:
            rest = f"{show_share(self.unseen_mass, 'percent')} lies beyond the server's top {self._listed}"
        allowed = "" if self.allowed is None else f"; the constraint allows {show_share(self.allowed, 'percent')}"
        yield [self.kept, f" of {len(self.logprobs):,} kept{allowed}; {rest}"]
        if (best := self._favourite) and best not in self.candidates:
            chance = Chance(best.sampler_logprob)
            yield ["the sampler's likeliest is ", best.bytes, ", with ", chance, ", from rank ", best.rank]
        if self.layers:
            yield ""
            yield self._layer_table()
            yield ROUGH

    def _layer_table(self) -> Table:
        followed, lines = self.candidates[:_FOLLOWED], []
        for block, top in enumerate(self.layers):
            cells: list[Cell] = [block + 1, top.bytes, brief(top.logprob, "percent")]
            for each in followed:
                cells += [brief(each.layers[block].logprob, "percent"), each.layers[block].rank]
            lines.append(Line(cells, top.logprob))
        heads = [head for each in followed for head in (f">{label(each.bytes)}", ">rank")]
        return Table((">block", "likeliest", ">chance", *heads), lines)

    def to_svg(self) -> str:
        """The distribution as bars: the model's own, and then the sampler's under each setting of `vary`.

        With `layers`, it is the likeliest candidates' chances after each block.
        """
        if self._layers:
            return self._layers.svg(self._bars.prompt)
        return self._bars.svg()

    def _repr_html_(self) -> str:
        return notebook.bars([(c.bytes, c.logprob, c.sampler_probability, c.removed_by) for c in self.candidates])


@dataclass(frozen=True)
class NextJob(PictureJob[NextToken], SamplerOptions, KeepOption):
    """List the next token's candidates, and what the sampler does to each.

    In a notebook the result shows as bars. Its `logprobs` is the whole distribution, as a NumPy array.
    """

    text: str | None = text_argument()
    _: KW_ONLY
    top: int = option(limits.DEFAULT_TOP, "how many to list; 0 for all", limits.COUNT)
    vary: Vary | None = option((), "draw these settings side by side", placeholder="NAME=A,B", kind="other")
    layers: bool = option(False, "show how the prediction forms, block by block")

    def printed(self, handle: Handle, *, as_json: bool) -> Output:
        if self.vary and self.output is None:
            raise InputError("--vary draws its settings side by side, so it needs -o FILE.svg")
        yield from super().printed(handle, as_json=as_json)

    def run(self, handle: Handle) -> Run[NextToken]:
        case = self.case_of(self.text, handle.warn)
        if self.layers and not 0 < self.top <= _MOST_WITH_LAYERS:
            raise InputError(
                "with ", Option("layers"), ", ", Option("top"), f" must be from 1 to {_MOST_WITH_LAYERS:,}"
            )
        if self.layers and self.vary:
            raise InputError(Option("layers"), " draws the model's own chances, so it goes without ", Option("vary"))
        variants = variants_of(self.vary or (), case.sampler, handle.warn)
        with handle.running(case.sampler, keep=self.keep) as predictor:
            case = with_default_sampler(case, predictor.model, predictor.warn)
            samplers = [(variant.label, variant.sampler(case.sampler)) for variant in variants]
            for _, sampler in samplers:
                check_sampler(sampler, predictor.model)
            vocabulary, text = predictor.vocabulary, case.start(predictor.vocabulary).text
            for fault in spacing_warnings(vocabulary, text.ids):
                handle.warn(fault)
            yield Progress("Reading")
            lens = logit_lens(predictor, text.ids) if self.layers else []
            distribution = predictor.after(text.ids)
        trace = Trace(distribution, case.sampler, text)
        if trace.blocked:
            handle.warn(f"nothing can be drawn here: {trace.blocked}")
        everyone, logprobs = Candidates(trace), distribution.logprobs()
        if distribution.unseen is not None:
            logprobs[logprobs == -math.inf] = math.nan
        logprobs.flags.writeable = False

        def described(each: candidates.Candidate) -> ListedCandidate:
            passage = everyone.repeated(each.token)
            return ListedCandidate(
                **token(vocabulary, each.token),
                rank=each.rank,
                logprob=each.logprob,
                sampler_probability=math.exp(each.sampler_logprob),
                removed_by=each.removed_by,
                repeats=None if passage is None else passage.decode(errors="replace"),
                layers=tuple(Standing(logprob=at.logprob(each.token), rank=at.rank(each.token)) for at in lens),
                sampler_logprob=each.sampler_logprob,
            )

        notes = (f"Model: {named(predictor.model.identity)}.", ROUGH)
        return NextToken(
            **made_by(predictor),
            entropy_bits=distribution.entropy,
            kept=trace.kept,
            candidates=tuple(described(everyone[at]) for at in range(min(self.top or everyone.count, everyone.count))),
            unseen_mass=None if distribution.borrowed else distribution.unseen,
            allowed=None if trace.allowed is None else math.exp(trace.allowed),
            layers=tuple(Likeliest(**token(vocabulary, id), logprob=at.logprob(id)) for at in lens for id in at.top(1)),
            logprobs=logprobs,
            _favourite=None if trace.blocked else described(Candidates(trace, by_sampler=True)[0]),
            _listed=None if distribution.unseen is None else distribution.seen,
            _bars=bars(predictor.model.identity, distribution, text, samplers, self.top),
            _layers=layers(lens, vocabulary.pieces, distribution.top(self.top), notes) if lens else None,
        )


JOB = NextJob
