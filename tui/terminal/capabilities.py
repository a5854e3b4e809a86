"""What the user's terminal can show, as far as the environment tells."""

import os
import sys
from functools import cache


def remote() -> bool:
    return bool(os.environ.get("SSH_CONNECTION"))


@cache
def ascii_only() -> bool:
    """Whether the locale is something other than UTF-8."""
    if sys.platform == "win32":
        return False
    kind = os.environ.get("LC_CTYPE")
    if sys.flags.utf8_mode and kind == "C.UTF-8":  # Python set it, on finding the C locale or one not installed
        kind = None
    locale = os.environ.get("LC_ALL") or kind or os.environ.get("LANG") or "C"
    return "utf8" not in locale.lower().replace("-", "")
