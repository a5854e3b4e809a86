"""A case is a prompt with its checks and settings. A model's vocabulary turns it into the start of walks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple

from tokenwalk.engine import limits
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.checks.prompts import lists_tools, prefill_in, refuse_unreadable, shows_a_call
from tokenwalk.engine.inference.walks import Plan
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.sampling.keywords import sampler_from
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.text.vocabulary import Ids, Vocabulary


class SetBy(Enum):
    """What gave a setting its value. Each wins over those below it."""

    FLAG = "flag"  # or a Python keyword, or a variant
    COLUMN = "column"
    REQUEST = "request"
    MODEL = "model"  # a default of the model, or of whatever serves it


class SettingSource(NamedTuple):
    by: SetBy
    name: str = ""  # where a model's default was found, such as "generation_config.json"


FROM_FLAG = SettingSource(SetBy.FLAG)
FROM_COLUMN = SettingSource(SetBy.COLUMN)
FROM_REQUEST = SettingSource(SetBy.REQUEST)


class Start(NamedTuple):
    """Where a case's walks go on from."""

    text: Text
    is_chat: bool = False
    prefill: str = ""  # as a `Judge` takes these three
    written: str = ""
    tools: bool = False
    first_stream: int = 0
    served: bool = False  # whether a server draws the replies whole
    prompt: str = ""  # as text, for the checks of a place in the app's tree


@dataclass(frozen=True)
class Case:
    prompt: Prompt = field(default_factory=Prompt)
    sampler: Sampler = field(default_factory=Sampler)
    checks: tuple[Check, ...] = ()
    stops: tuple[str, ...] = ()
    max_tokens: int | None = None
    id: str | None = None  # with one, a draw's noise depends on it and not on the prompt
    origin: str = ""  # where it was read, for a message
    place: Start | None = None  # a place in the app's tree, which stands for the prompt
    reply: str | None = None  # one that its row gives, for a job that reads a reply and draws none
    sources: Mapping[str, SettingSource] = field(default_factory=dict, compare=False)  # of each keyword that was set
    row: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)  # its cells; never saved or sent

    @property
    def given(self) -> frozenset[str]:
        """The settings that a flag or a column gave. A server is sent these even where they are our defaults."""
        return frozenset(name for name, source in self.sources.items() if source.by in (SetBy.FLAG, SetBy.COLUMN))

    def with_settings(self, settings: Mapping[str, Any], source: SettingSource = FROM_FLAG) -> "Case":
        """The case changed by a sampler's keywords, `stop` and `max_tokens`, which came from `source`."""
        if not settings:
            return self
        keywords = dict(settings)
        stops, length = tuple(keywords.pop("stop", self.stops)), keywords.pop("max_tokens", self.max_tokens)
        if not all(stop and stop == stop.encode(errors="replace").decode() for stop in stops):
            raise InputError(Option("stop"), " must be text of at least one character")
        length = None if length is None else int(limits.LENGTH.check(length, Option("max_tokens")))
        sources = {**self.sources, **{name: source for name, value in settings.items() if value is not None}}
        sampler = sampler_from(keywords, self.sampler)
        return replace(self, sampler=sampler, stops=stops, max_tokens=length, sources=sources)

    def form(self) -> dict[str, Any]:
        """All of the case but its sampler, as JSON."""
        prompt, chat = vars(self.prompt), self.prompt.messages
        conversation = {"messages": vars(replace(chat, settings={}))} if chat else {}
        checks = [check.saved() for check in self.checks]
        form = {"id": self.id, **prompt, **conversation, "checks": checks, "stop": self.stops}
        return {key: value for key, value in form.items() if value} | {"max_tokens": self.max_tokens}

    @classmethod
    def of_form(cls, form: Mapping[str, Any], sampler: object) -> "Case":
        import msgspec

        try:
            prompt = msgspec.convert(form, Prompt)
            checks, stops = msgspec.convert(form.get("checks", ()), tuple[Check, ...]), form.get("stop", ())
            id = msgspec.convert(form.get("id"), str | None)
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from None
        case = cls(prompt, Sampler.restored(sampler), checks, id=id)
        case = case.with_settings({"stop": list(map(str, stops)), "max_tokens": form.get("max_tokens")})
        return replace(case, sources={})  # a run does not record them

    def start(self, vocabulary: Vocabulary, ids: Ids | None = None) -> Start:
        """`ids` are the prompt's, if the caller has them."""
        start = self.place or self._start_of_prompt(vocabulary, ids)
        template = vocabulary.chat_template
        if not (self.checks and start.is_chat and template):
            return start
        if self.place:  # it has no request to say whether it has tools
            start = start._replace(tools=lists_tools(template, start.prompt))
        refuse_unreadable(template, tools=start.tools)
        return start

    def _start_of_prompt(self, vocabulary: Vocabulary, ids: Ids | None) -> Start:
        ids, chat = ids or self.prompt.context(vocabulary), self.prompt.messages
        content = chat.messages[-1]["content"] if chat and chat.open else ""
        prefill = prefill_in(vocabulary, ids, is_chat=self.prompt.chat) or content
        return Start(Text(ids, len(ids), self.id), self.prompt.chat, prefill, tools=bool(chat and chat.tools))

    def judge(self, start: Start) -> Judge | None:
        if not self.checks:
            return None
        turns = self.prompt.messages.messages if self.prompt.messages else ()
        texts = (self.prompt.system or "", *(turn["content"] for turn in turns), self.prompt.text)
        prompt = start.prompt or "\n".join(texts)
        tools = start.tools or shows_a_call(prompt)
        return Judge(self.checks, start.prefill, start.written, tools, self.stops, start.served, prompt, self.row)

    def length_counts(self, start: Start) -> bool:
        """Whether the length is part of the question. If not, it is only our limit on a chat's turn."""
        return self.max_tokens is not None or not start.is_chat

    def plan(self, start: Start, usual_length: int = limits.DEFAULT_LENGTH, *, top: int = 0) -> Plan:
        length = usual_length if self.max_tokens is None else self.max_tokens
        return Plan(start.text, self.sampler, length, self.stops, top, chances=bool(self.checks))

    def plan_of_replies(self, start: Start) -> Plan:
        """A chat's walks go to the end of the turn."""
        return self.plan(start, limits.TURN_LENGTH if start.is_chat else limits.DEFAULT_LENGTH)
