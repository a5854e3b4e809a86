"""The real Ollama, on a loopback port and with a folder of its own, for the length of a `with` block."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import hf_hub_download

from tests.support.llama_server import Running, becomes_ready, free_port

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "model.safetensors")


def smollm2(folder: Path) -> Path:
    for name in _FILES:
        shutil.copy(hf_hub_download(SMOLLM2, name), folder)  # Ollama follows no link out of the folder
    return folder


@contextmanager
def ollama_server(modelfiles: Mapping[str, str]) -> Iterator[Running]:
    """Serve a model for each name, made from that Modelfile."""
    binary = shutil.which(os.environ.get("OLLAMA") or "ollama")
    if binary is None:
        raise RuntimeError("Ollama is missing: put it on the PATH, or set OLLAMA to its path")
    port = free_port()
    with tempfile.TemporaryDirectory() as home, open(Path(home, "log"), "wb") as log:
        environment = {"HOME": home, "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
        how = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "env": environment}
        server = Running(port, subprocess.Popen([binary, "serve"], start_new_session=True, **how))
        try:
            assert becomes_ready(server, "/api/version"), Path(home, "log").read_text()[-2000:]
            for name, modelfile in modelfiles.items():
                Path(home, "Modelfile").write_text(f"{modelfile}\nPARAMETER num_thread 1\n")
                made = subprocess.run([binary, "create", name], cwd=home, **how)
                assert made.returncode == 0, Path(home, "log").read_text()[-2000:]
            yield server
        finally:
            server.kill()
