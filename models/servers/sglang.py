"""SGLang, which only draws whole replies."""

from collections.abc import Sequence

from tokenwalk.models.servers.dialect import Dialect
from tokenwalk.models.servers.remote import Listed
from tokenwalk.models.servers.transport import Transport


class SglangDialect(Dialect):
    name = "SGLang"
    logprobs_follow_temperature = True

    def recognises(self, transport: Transport, models: Sequence[Listed]) -> bool:
        return any(model.owned_by == "sglang" for model in models)
