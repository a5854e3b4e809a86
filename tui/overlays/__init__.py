import importlib
import threading

_WITH_JOBS = ("walks", "blame", "why", "compare", "phrases")


def import_ahead() -> None:
    """Import in the background the views that run jobs. The app starts without them, and no key should wait."""

    def run() -> None:
        for name in _WITH_JOBS:
            importlib.import_module(f"{__name__}.{name}")

    threading.Thread(target=run, name="imports", daemon=True).start()
