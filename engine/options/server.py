"""The options of the jobs that can have a server draw whole replies, and the cases and models that they make."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.spending import IN_FLIGHT, MAX_REQUESTS, Spending
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inputs.values import naming
from tokenwalk.engine.limits import Range
from tokenwalk.engine.options.sampler import WalkOptions
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.keywords import option
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.files.source import canonical, is_url


@dataclass(frozen=True, kw_only=True)
class DrawOptions(WalkOptions):
    """A job with these options passes its work through `routed`."""

    takes_server_requests = True

    server_draws: bool = option(False, "have llama-server, vLLM or Ollama draw whole replies, as other APIs do")
    in_flight: int = option(IN_FLIGHT, "how many requests for whole replies go out at once", Range(1, 256, whole=True))
    max_requests: int = option(
        MAX_REQUESTS, "refuse a run that needs more requests for whole replies", Range(1, whole=True)
    )

    def spending(self) -> Spending:
        """Return a new account of requests, which all the draws of one run share."""
        return Spending(self.in_flight, self.max_requests)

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
