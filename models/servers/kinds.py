"""From a URL to the kind of server that answers there."""

from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.model import Model, Progress
from tokenwalk.models.servers import llama_cpp, ollama, vllm
from tokenwalk.models.servers.remote import Listing, choose
from tokenwalk.models.servers.transport import Transport, Unfamiliar

KINDS = (
    (llama_cpp.recognises, llama_cpp.LlamaServer),
    (vllm.recognises, vllm.Vllm),
    (ollama.recognises, ollama.Ollama),
)


def connect(
    url: str, key: str | None, progress: Progress, served: str | None = None, tokenizer: str | None = None
) -> Model:
    transport = Transport(url, key)
    progress(f"Connecting to {url}", 0, 0)
    try:
        models = transport.ask("/v1/models", Listing).data or []
    except Unfamiliar as error:
        raise TokenwalkError(f"{error}. It is no model server: check the address and the port") from None
    for recognises, kind in KINDS:
        if recognises(transport, models):
            return kind(transport, choose(url, models, served), tokenizer, progress)
    raise TokenwalkError(
        f"{url} is a model server, but not llama-server, vLLM or Ollama. "
        "A response with logprobs that you save from it can still be imported"
    )
