"""`diff`: what follows two texts, or what a second model makes of the first one's replies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Literal, NamedTuple

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case, Start
from tokenwalk.engine.cases.rows import REPLY, cases_of
from tokenwalk.engine.distribution import Distribution, movers
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.inputs.values import naming
from tokenwalk.engine.jobs.diff.drift import divergence
from tokenwalk.engine.jobs.diff.readings import Reading, ReplyReader
from tokenwalk.engine.jobs.diff.result import Diff, Means, MovedToken, compared, compared_case, kl_fields, mean_fields
from tokenwalk.engine.options.cases import CasesOptions
from tokenwalk.engine.options.prompt import Conversation, KeepOption, text_argument
from tokenwalk.engine.runner.batches import Batch, run_batches
from tokenwalk.engine.runner.handle import Handle, Loaded
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.text.spacing import spaced, spacing_warnings
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.files.source import is_url
from tokenwalk.models.load import PRECISIONS, check_precision
from tokenwalk.models.model import Identity
from tokenwalk.models.servers.api import NeedsTokens
from tokenwalk.models.spec import spread
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

Order = Literal["change", "A", "B"]  # of the candidates: by how far they move, or by their probability on one side


class Places(NamedTuple):
    """Two texts as ids. With a `reply`, that is read after them, and nothing is drawn."""

    a: Sequence[int]
    b: Sequence[int]
    reply: Ids | None = None
    order: Order = "change"


class _Prompts(NamedTuple):
    a: Prompt
    b: Prompt


Subject = Places | _Prompts | list[tuple[Case, Case]]


@dataclass(frozen=True, kw_only=True)
class _SideOptions(CasesOptions):
    """The options that make one side's cases."""

    max_tokens: int | None = option(
        None,
        f"the length of a greedy reply (default {limits.DEFAULT_LENGTH}; in a chat, to the end of the turn)",
        limits.LENGTH,
    )
    stop: str | Sequence[str] | None = option((), "end a greedy reply at this text", placeholder="S")

    def settings(self, warn: Warn) -> dict[str, Any]:
        given = {"max_tokens": self.max_tokens, "stop": self.stop or None}
        return {name: value for name, value in given.items() if value is not None}


@dataclass(frozen=True)
class DiffJob(Job[Diff], _SideOptions, KeepOption):
    """Compare what follows two texts, or whole replies under two models.

    It gives their KL divergence, and the tokens that move most. Each text is added to `messages`, if that is given.
    With `along` or `cases`, both models read a reply: the one that is given, or else the first model's greedy one.
    """

    text_a: str | None = text_argument("TEXT_A", "the first text, or with --along the prompt; - for stdin")
    text_b: str | None = text_argument("TEXT_B", "the second text, or with --along the reply")
    _: KW_ONLY
    messages: Conversation | Sequence[Conversation] | None = option(  # type: ignore[assignment]
        (), "a conversation for both sides, or one for each", placeholder="FILE", kind="file"
    )
    along: bool = option(False, "compare along a whole reply to one prompt")
    model_b: Loaded | str | None = option(None, "the second model", placeholder="NAME", kind="other")
    precision_b: str | None = option(None, "its precision, if not the first one's", PRECISIONS)
    served_b: str | None = option(None, "which of its server's models it is", placeholder="NAME")
    top: int = option(limits.DEFAULT_TOP, "how many to list; 0 for all", limits.COUNT)

    def prepare(self, handle: Handle) -> Subject:
        if self.along or self.cases is not None:
            sides = self._sides()
            a, b = self._handles(handle)
            if a is b and self.model_b is None and len(sides) == 1:
                raise InputError("there is nothing to compare with; give ", Option("model_b"))
            return self._cases(sides, handle.warn)
        for name in ("max_tokens", "stop", "file", "ids"):
            if getattr(self, name) not in (None, ()):
                raise InputError(Option(name), " goes with ", Option("along"), " or ", Option("cases"))
        if not self.messages and None in (self.text_a, self.text_b):
            raise InputError("diff needs two texts, or ", Option("along"), " and one")
        frames = [side.prompt_frame(handle.warn) for side in self._sides()]
        return _Prompts(frames[0].of(self.text_a or ""), frames[-1].of(self.text_b or ""))

    def run_on(self, handle: Handle, subject: Subject) -> Run[Diff]:
        a, b = self._handles(handle)
        vocabularies = _vocabularies(a, b)
        if isinstance(subject, list):
            readings = [self._reading(cases, (a, b), vocabularies) for cases in subject]
            return (yield from self._run_replies(a, b, ReplyReader(readings), readings, vocabularies))
        if isinstance(subject, _Prompts):
            subject = Places(subject.a.context(vocabularies[0]), subject.b.context(vocabularies[1]))
            for fault in dict.fromkeys(
                f for ids in (subject.a, subject.b) for f in spacing_warnings(vocabularies[0], ids)
            ):
                a.warn(fault)
        if subject.reply is None:
            return (yield from self._run_place(a, b, subject, vocabularies[0]))
        start_a, start_b = (Start(Text(ids, len(ids))) for ids in (subject.a, subject.b))
        readings = [Reading(Case(), start_a, start_b, subject.reply)]
        return (yield from self._run_replies(a, b, ReplyReader(readings, shifts_only=True), readings, vocabularies))

    def _handles(self, handle: Handle) -> tuple[Handle, Handle]:
        """Each side's model, with those of the shared options that apply to its kind."""
        a, b = handle, handle.named(self.model_b, "model_b")
        choice = b.choice
        if b is not a and not isinstance(self.model_b, Loaded):
            first, second = spread(a.choice, [a.choice.name, choice.name])
            a, choice = a if a.predictor else a.other(first), replace(second, source=None)
        if self.precision_b is not None:
            check_precision(choice.name, self.precision_b)
            choice = replace(choice, precision=self.precision_b)
        if self.served_b is not None:
            if not is_url(choice.name):
                raise InputError(Option("served_b"), " applies to a model on a server")
            choice = replace(choice, served=self.served_b)
        return a, b if choice == b.choice else a.other(choice)

    def _sides(self) -> list[_SideOptions]:
        """The options of both sides, or of each if they have a conversation of their own."""
        given: Any = self.messages
        is_list = isinstance(given, list | tuple) and not any(
            isinstance(each, Mapping) and "messages" not in each for each in given
        )
        chats = list(given) if is_list else [given]
        if len(chats) > 2:
            raise InputError("diff takes one or two of ", Option("messages"))
        shared = {each.name: getattr(self, each.name) for each in fields(_SideOptions)}
        return [_SideOptions(**shared | {"messages": chat}) for chat in chats or [None]]

    def _run_place(self, a: Handle, b: Handle, places: Places, vocabulary: Vocabulary) -> Run[Diff]:
        found: list[tuple[Identity, Distribution]] = []

        def work(predictor: Predictor, batches: list[Batch[Sequence[int]]]) -> Iterator[Progress]:
            for ids in (ids for batch in batches for ids in batch.cases):
                yield Progress("Reading")
                found.append((predictor.model.identity, predictor.after(ids)))

        yield from run_batches([Batch(a, [places.a]), Batch(b, [places.b])], work, keep=self.keep)
        (model_a, in_a), (model_b, in_b) = found
        count = self.top or len(vocabulary)
        leader = {"A": in_a, "B": in_b}.get(places.order)
        candidates = tuple(
            MovedToken(**compared(vocabulary, each.token, each.logprob_a, each.logprob_b), _change=each.change)
            for each in movers(in_a, in_b, count, leader.top(count) if leader else None)
        )
        kl = kl_fields(divergence(in_a, in_b))
        return Diff(**_made_by(model_a, model_b), **kl, candidates=candidates, _vocabulary=vocabulary)

    def _run_replies(
        self, a: Handle, b: Handle, reader: ReplyReader, readings: list[Reading], vocabularies: Sequence[Vocabulary]
    ) -> Run[Diff]:
        def so_far() -> Diff:
            return self._of_replies(reader, [each for each in readings if each.reply_b is not None], vocabularies)

        for progress in reader.run(a, b, self.keep):
            yield progress._replace(partial=so_far) if readings[0].reply_b is not None else progress
        return self._of_replies(reader, readings, vocabularies)

    def _of_replies(self, reader: ReplyReader, readings: list[Reading], vocabularies: Sequence[Vocabulary]) -> Diff:
        return Diff(
            **_made_by(reader.identities["A"], reader.identities["B"]),
            **mean_fields([each for reading in readings for each in reading.shifts]),
            noise=Means(tokens=len(reader.noise), **mean_fields(reader.noise)) if reader.noise else None,
            cases=tuple(compared_case(reading, *vocabularies) for reading in readings),
            _vocabulary=vocabularies[0],
            _top=self.top,
        )

    def _cases(self, sides: list[_SideOptions], warn: Warn) -> list[tuple[Case, Case]]:
        """Each case as both sides have it."""
        prompt, reply = self.text_a, self.text_b
        if self.cases is None:
            if reply is None and sides[0].has_other_prompt:
                prompt, reply = None, prompt
            if reply == "":
                raise InputError("the reply cannot be empty; leave it out to read the greedy one")
            cases = [[replace(side.case_of(prompt, warn), reply=reply)] for side in sides]
        elif reply is not None:
            raise InputError(Option("cases"), " takes at most one text; a reply goes in the column `reply`")
        else:
            suite = self.suite(warn)
            templates = [suite.completed(side.template(prompt, warn)) for side in sides]
            cases = cases_of(suite, [replace(each, takes_reply=True, job_columns=[REPLY]) for each in templates], warn)
        return list(zip(cases[0], cases[-1], strict=True))

    def _reading(self, cases: Sequence[Case], handles: Sequence[Handle], vocabularies: Sequence[Vocabulary]) -> Reading:
        """Each model makes its own ids of the prompt, as it would in production. The reply's are A's."""
        starts, reply, reply_ids = [], cases[0].reply, None
        for case, handle, vocabulary in zip(cases, handles, vocabularies, strict=True):
            with naming(case.origin):
                if case.prompt.chat and vocabulary.chat_template is None:
                    raise InputError(f"this is a conversation, and {handle.choice.name} has no chat template")
                ids = case.prompt.context(vocabulary)
                if reply is not None:
                    ids, (text,) = (ids, [reply]) if self.verbatim else spaced(vocabulary, ids, [reply])
                    reply_ids = reply_ids or vocabulary.encode_after(ids, text, special=self.special)
                starts.append(case.start(vocabulary, ids))
        return Reading(cases[0], starts[0], starts[1], reply_ids)


def check_vocabularies(a: Vocabulary, b: Vocabulary, names: tuple[str, str]) -> None:
    if a.digest != b.digest:
        raise InputError(f"{' and '.join(names)} have different vocabularies, so their tokens cannot be compared")


def _vocabularies(a: Handle, b: Handle) -> tuple[Vocabulary, Vocabulary]:
    """Both models', which are checked before any weights are loaded."""
    first = a.vocabulary()
    second = first if b is a else b.vocabulary()
    for side in (a, b) if first.digest != second.digest else ():
        if is_url(side.choice.name):
            with side.running() as predictor:
                if predictor.model.can.whole_replies:
                    raise NeedsTokens.on(predictor.model)
    check_vocabularies(first, second, (a.choice.name, b.choice.name))
    return first, second


def _made_by(a: Identity, b: Identity) -> dict[str, Any]:
    return {"model": a.name, "precision": a.precision, "model_b": b.name, "precision_b": b.precision}


JOB = DiffJob
