"""The options that give a prompt, and say how it is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.template import with_flags
from tokenwalk.engine.checks.judge import Check
from tokenwalk.engine.inputs.files import Source
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.inputs.sources import Warn, read_conversation, read_ids, read_prompt
from tokenwalk.engine.runner.keywords import Options, option
from tokenwalk.engine.sampling.sampler import Sampler, random_seed
from tokenwalk.models.errors import InputError, Option

Conversation = Source | Sequence[Mapping[str, Any]] | Mapping[str, Any]


def text_argument(placeholder: str = "TEXT", help: str = "the text, or - for stdin") -> Any:
    return option(None, help, placeholder=placeholder, kind="prompt")


@dataclass(frozen=True, kw_only=True)
class EncodingOption(Options):
    encoding: str | None = option(None, "of files and stdin; default: UTF-8, or else a guess", placeholder="NAME")


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(EncodingOption):
    """How a text is read."""

    takes_server_requests: ClassVar[bool] = False  # whether to read a request that only a server can honour

    special: bool = option(False, "read <|endoftext|> and its like as single tokens")
    bos: bool = option(False, "put the model's start token first")
    chat: bool = option(False, "wrap the text as a user's turn in the model's chat template")
    system: str | None = option(None, "a system turn before the user's; implies --chat")
    messages: Conversation | None = option(
        None, "a conversation or a request, as JSON; a last reply is left open", placeholder="FILE", kind="file"
    )
    verbatim: bool = option(False, "keep a file's line ends, and the spaces where two texts meet, as they are")

    def prompt_frame(self, warn: Warn) -> Prompt:
        """A prompt that has its conversation and its switches, but no text of its own yet."""
        chat = None
        if self.messages is not None:
            chat = read_conversation(self.messages, warn, self.encoding, for_a_server=self.takes_server_requests)
        if chat and self.system is not None and chat.messages[0]["role"] == "system":
            raise InputError(Option("messages"), " has a system turn already, so it goes without ", Option("system"))
        is_chat = self.chat or self.system is not None or chat is not None
        return Prompt(special=self.special, chat=is_chat, bos=self.bos, system=self.system, messages=chat)

    def file_prompt(self, source: Source, warn: Warn) -> str:
        return read_prompt(source, warn, self.encoding, verbatim=self.verbatim, special=self.special)


@dataclass(frozen=True, kw_only=True)
class PromptOptions(ReadingOptions):
    """What can stand in the place of a text, and the case that all the options make of it."""

    file: Source | None = option(None, "read the text from a file", placeholder="PATH", kind="file")
    ids: Sequence[int] | str | None = option(None, "token ids in place of a text", placeholder="ID,ID", kind="other")

    @property
    def has_other_prompt(self) -> bool:
        """Whether an option gives the prompt, so that no argument does."""
        return any(each is not None for each in (self.file, self.ids, self.messages))

    def prompt_of(self, text: str | None, warn: Warn) -> Prompt:
        frame = self.prompt_frame(warn)
        given = sum(value is not None for value in (text, self.file, self.ids, frame.messages))
        if given != 1:
            kinds = Option("file"), ", ", Option("ids"), " and " if given else " or ", Option("messages")
            raise InputError("give only one of a TEXT, " if given else "give a TEXT, ", *kinds)
        if self.ids is not None:
            if frame.chat:
                raise InputError(Option("chat"), " wraps a text, and cannot be used with ", Option("ids"))
            return Prompt(ids=read_ids(self.ids), bos=self.bos)
        text = text if self.file is None else self.file_prompt(self.file, warn)
        return frame if text is None else frame.of(text)

    def case_of(self, text: str | None, warn: Warn, seed: int | None = None) -> Case:
        """The one case that these options describe. Its seed is the one that they give, or `seed`, or random."""
        case = Case(self.prompt_of(text, warn), Sampler(seed=random_seed() if seed is None else seed))
        return self.settled(case, case.prompt.messages.settings if case.prompt.messages else {}, warn)

    def settled(self, case: Case, request: Mapping[str, Any], warn: Warn) -> Case:
        """The case with a request's settings, and then with these options' settings and checks."""
        case = with_flags(case, self.settings(warn), request, self.setting_names())
        return replace(case, checks=(*case.checks, *self.checks(warn)))

    def setting_names(self) -> frozenset[str]:
        """The keywords that this job has, of which a request or a column may set those of the sampler and its walks."""
        return frozenset(each.name for each in fields(self))

    def settings(self, warn: Warn) -> dict[str, Any]:
        """The keywords of the sampler and of its walks that were given."""
        return {}

    def checks(self, warn: Warn) -> tuple[Check, ...]:
        return ()


@dataclass(frozen=True, kw_only=True)
class KeepOption(Options):
    keep: int | None = option(
        None, "let a text outgrow the context: the window slides, but its first N tokens stay", limits.COUNT
    )
