"""The options of the jobs that can have a server draw whole replies, and the cases and models that they make."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.draw import draw_for
from tokenwalk.engine.counting.spending import IN_FLIGHT, MAX_REQUESTS, Spending
from tokenwalk.engine.inputs.values import naming
from tokenwalk.engine.limits import Range
from tokenwalk.engine.options.sampler import WalkOptions
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.keywords import option
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.files.source import is_url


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
        drawing = {
            handle: self._handle_for(handle, [case for each in batches if each.handle is handle for case in each.cases])
            for handle in handles
        }
        for case in (case for batch in batches if not is_url(batch.handle.choice.name) for case in batch.cases):
            if (chat := case.prompt.messages) and chat.refusal:
                with naming(case.origin):
                    raise InputError(chat.refusal)
        return [replace(batch, handle=drawing[batch.handle]) for batch in batches]

    def _handle_for(self, handle: Handle, cases: list[Case]) -> Handle:
        choice, predictor = handle.choice, handle.predictor
        if not is_url(choice.name) or (predictor and (predictor.model.can.whole_replies or not self.server_draws)):
            return handle
        requests = [(case.prompt.messages and case.prompt.messages.request) or {} for case in cases]
        have_model = all(isinstance(request.get("model"), str) for request in requests)
        return handle.other(replace(choice, whole_replies=self.server_draws, requests_name_model=have_model))

    def check_requests(self, batches: Sequence[Batch[Case]], n: int) -> None:
        """Refuse `n` walks of each case, if that is too many requests for all the servers of `routed` together.

        `draw_all` refuses too many for one server, but by then an earlier one would have been paid.
        """
        servers = [batch for batch in batches if is_url(batch.handle.choice.name)]
        if len({batch.handle for batch in batches}) == 1:
            return
        requests = 0
        for batch in servers:
            with batch.handle.running(keep=self.keep) as predictor:
                for case in batch.cases if predictor.model.can.whole_replies else ():
                    requests += draw_for(predictor, case, whole_turn=True, keeps_tokens=False).requests_for(n)
        self.spending().approve(requests)
