"""Installing the peers, and talking to a contender's process."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.utils import disable_progress_bars
from platformdirs import user_cache_dir

from scripts.benchmark.contender import THREADS
from tokenwalk.models.files.source import PINNED

HERE = Path(__file__).parent
RELEASE = "65d55f690c237354b36de702288bbd6c378c904b"  # the last one
PACKAGES = {
    "torch": ["torch==2.13.0", "transformers"],
    "contextcite": ["torch==2.13.0", "transformers", "scikit-learn"],
    "release": [f"git+{HERE.resolve().parents[1].as_uri()}@{RELEASE}", f"onnxruntime=={version('onnxruntime')}"],
}


PEERS = Path(os.environ.get("TOKENWALK_PEERS") or Path(user_cache_dir("tokenwalk-tests"), "peers"))


def python_of(peer):
    """The peer's own environment, made on first use."""
    folder = PEERS / peer
    python = folder / "bin" / "python"
    installed = folder / "installed"
    packages = " ".join(package.rpartition("@")[2] for package in PACKAGES[peer])  # a commit is the same in any clone
    if not installed.exists() or (peer == "release" and installed.read_text() != packages):
        print(f"Installing {packages} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES[peer]], check=True, stdout=sys.stderr)
        installed.write_text(packages)
    return python


def environment_of(python):
    """The last release must not find this checkout's source, nor share its cache of models."""
    release = PEERS / "release"
    return {"PYTHONPATH": "", "TOKENWALK_CACHE_DIR": str(release / "cache")} if release in Path(python).parents else {}


def fetch(*arguments):
    """Have this checkout and the last release each prepare a model, so that no round pays for it."""
    for python in (sys.executable, python_of("release")):
        command = [Path(python).with_name("tokenwalk"), "models", "fetch", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment_of(python))


def gpt2_folder():
    repository, revision = PINNED["gpt2"]
    disable_progress_bars()
    return snapshot_download(repository, revision=revision, allow_patterns=["config.json", "model.safetensors"])


def peak_megabytes(pid, field="VmHWM"):
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024 / 1e6


class Contender:
    def __init__(self, python, *arguments, threads=THREADS):
        quiet = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error"}
        self.process = subprocess.Popen(
            [python, HERE / "contender.py", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ
            | environment_of(python)
            | quiet
            | {"BENCHMARK_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()

    @property
    def peak(self):
        return peak_megabytes(self.process.pid)

    def run(self, workload, *arguments):
        """The seconds, and what the work gave."""
        print(json.dumps([workload, *arguments]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())
