"""The options of the jobs that can have a server draw whole replies, and the cases and models that they make."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

from tokenwalk.engine.cases.case import Case, SentCase
from tokenwalk.engine.cases.rows import Entry, Suite, typed_cell
from tokenwalk.engine.checks.judge import Check
from tokenwalk.engine.counting.spending import IN_FLIGHT, MAX_REQUESTS, Spending
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inputs.files import read_text
from tokenwalk.engine.inputs.messages import parse_json, read_request, readable_part
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.inputs.requests import is_request_key
from tokenwalk.engine.inputs.sources import Warn, is_source
from tokenwalk.engine.inputs.values import naming
from tokenwalk.engine.limits import Range
from tokenwalk.engine.options.cases import CasesOptions
from tokenwalk.engine.options.sampler import WalkOptions
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.keywords import option
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.files.source import canonical, is_url
from tokenwalk.models.text.chat import Chat


@dataclass(frozen=True, kw_only=True)
class RequestOptions(WalkOptions):
    """Reads a request even if only a server can honour it. A model that is stepped then gives its `refusal`."""

    def prompt_in(self, messages: object, warn: Warn) -> Prompt:
        try:
            return super().prompt_in(messages, warn)
        except InputError as error:
            with suppress(InputError):
                source: Any = messages
                document = parse_json(read_text(source, warn, self.encoding)) if is_source(source) else source
                chat, name = read_request(document), source if is_source(source) else "messages"
                if chat.refusal:
                    return super().prompt_in(replace(chat, refusal=f"{name}: {chat.refusal}"), warn)
            raise error


@dataclass(frozen=True, kw_only=True)
class DrawOptions(RequestOptions):
    """A job with these options passes its work through `routed`."""

    server_draws: bool = option(False, "have llama-server, vLLM or Ollama draw whole replies, as other APIs do")
    in_flight: int = option(IN_FLIGHT, "how many requests for whole replies go out at once", Range(1, 256, whole=True))
    max_requests: int = option(
        MAX_REQUESTS, "refuse a run that needs more requests for whole replies", Range(1, whole=True)
    )

    def spending(self) -> Spending:
        """Return a new account of requests, which all the draws of one run share."""
        return Spending(self.in_flight, self.max_requests)

    def settled(
        self, case: Case, request: Mapping[str, Any], warn: Warn, checks: tuple[Check, ...] | None = None
    ) -> Case:
        case, chat = super().settled(case, request, warn, checks), case.prompt.messages
        in_columns = {name for name, value in request.items() if not chat or chat.settings.get(name) != value}
        given = frozenset({*self.settings(lambda *_: None), *in_columns})
        return SentCase(**{each.name: getattr(case, each.name) for each in fields(Case)}, given=given)

    def routed(self, batches: Sequence[Batch[Case]]) -> list[Batch[Case]]:
        """Return the batches with the models that are to draw them. Refuse a request that its model cannot honour."""
        handles = list(dict.fromkeys(batch.handle for batch in batches))
        if self.server_draws and not any(is_url(handle.choice.name) for handle in handles):
            raise InputError(Option("server_draws"), " needs the URL of a server as the ", Option("model"))
        drawing = {handle: _drawing_replies(handle) if self.server_draws else handle for handle in handles}
        for case in (case for batch in batches if not is_url(batch.handle.choice.name) for case in batch.cases):
            if (chat := case.prompt.messages) and chat.refusal:
                with naming(case.origin):
                    raise InputError(chat.refusal)
        return [replace(batch, handle=drawing[batch.handle]) for batch in batches]


def _drawing_replies(handle: Handle) -> Handle:
    choice = handle.choice
    if not is_url(choice.name) or (handle.predictor and handle.predictor.model.can.whole_replies):
        return handle
    from tokenwalk.models.servers.kinds import connect_for_replies

    other = copy.copy(handle)
    other.predictor = Predictor(connect_for_replies(canonical(choice.name), choice.key, handle.progress, choice.served))
    return other


@dataclass(frozen=True, kw_only=True)
class DrawCasesOptions(DrawOptions, CasesOptions):
    def cases_of(self, suite: Suite, text: str | None, seed: int, warn: Warn) -> list[Case]:
        """A row that has turns is a request, of which the case keeps the keys that servers know."""
        requests = {entry.id: chat for entry in suite.entries if (chat := _request_in(entry))}
        entries = [
            entry._replace(cells=_readable_cells(entry, chat))
            if (chat := requests.get(entry.id)) and chat.refusal
            else entry
            for entry in suite.entries
        ]
        cases = super().cases_of(suite._replace(entries=entries), text, seed, warn)
        for index, case in enumerate(cases):
            if (own := requests.get(case.id or "")) and (chat := case.prompt.messages):
                chat = replace(chat, request=own.request, refusal=own.refusal)
                cases[index] = replace(case, prompt=replace(case.prompt, messages=chat))
        return cases


def _request_in(entry: Entry) -> Chat | None:
    cells = {name: typed_cell(name, cell) for name, cell in entry.cells.items() if is_request_key(name)}
    turns = cells.pop("messages", None) or typed_cell("input", entry.cells.get("input", entry.cells.get("prompt")))
    with suppress(InputError):  # reading the case will name the fault
        return read_request(cells | {"messages": turns}) if isinstance(turns, list) else None
    return None


def _readable_cells(entry: Entry, chat: Chat) -> dict[str, Any]:
    others = {
        name: cell for name, cell in entry.cells.items() if not is_request_key(name) and name not in ("input", "prompt")
    }
    return others | readable_part(chat.request or {})
