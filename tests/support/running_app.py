"""The installed explorer seen from outside: what the terminal tests and the link benchmark both do to it."""

import os
import re
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.terminal import DOWN, ENTER, LEFT, UP, Terminal
from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.library import Library

PROGRAM = str(Path(sys.executable).with_name("tokenwalk"))
ENDLESS = ("--seed", "1", "--logit-bias", "50256=-100")  # end-of-text never stops the drawing
READY = "17.7%"  # the chance of " time" after "Once upon a"
FRAME_END = b"\x1b[1;1H"  # Textual parks the cursor after each frame
BEFORE_THE_CURSOR = re.compile(r"(?<=[^\w\\])([A-Za-z ,.]*)▌", re.ASCII)  # the plain words there, in the Prompt
ENDINGS = ("SIGHUP", "SIGTERM", "closed stdin")
MOMENTS = ("loading", "resting", "drawing", "editing", "stalled")


def explore(*arguments):
    """Without a text or a saved tree, the app would start by asking for a prompt."""
    tree = arguments[arguments.index("--tree") + 1] if "--tree" in arguments else None
    has_text = {"--ids", "--resume"} & {*arguments} or (arguments and not arguments[0].startswith("--"))
    return [PROGRAM, "explore", *([] if has_text or (tree and tree in Library()) else ["Once upon a"]), *arguments]


def position(terminal):
    """The cursor's place and the length of its branch, from the header."""
    match = re.search(r"token ([\d,]+)/([\d,]+)", terminal.lines[0])
    return tuple(int(figure.replace(",", "")) for figure in match.groups()) if match else (0, 0)


def reach(terminal, place):
    terminal.wait_until(lambda: position(terminal)[0] == place, f"token {place}")


def draw_on(terminal, tokens):
    """Start continuous drawing, and return once it has added this many tokens."""
    goal = position(terminal)[0] + tokens
    terminal.send("c")
    terminal.wait_until(lambda: position(terminal)[0] >= goal, f"token {goal}")


def saved(name):
    return sqlite.read(Library().path(name))[0]


def spelt(tree):
    return tree.spell(tree.line.nodes[:]).decode(errors="replace")


def script(folder, body):
    path = folder / "editor"
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def stall(terminal):
    """Stop reading, and have the app write far more than a terminal holds."""
    for _ in range(15):
        terminal.send("Z")
        time.sleep(0.04)


@contextmanager
def caught(moment, ending, name, folder):
    """The app at one of the `MOMENTS`, with a change on its screen. Yields it and the length of its branch."""
    command, size = explore("--tree", name, *ENDLESS), (120, 40)
    # Like a real editor it takes the terminal, and like a bad one it ignores signals.
    editor = script(folder, "trap '' HUP TERM; stty raw -echo; echo editor $$ is open; exec sleep 100")
    controlling = ending != "closed stdin"  # or the system would send SIGHUP as well
    with Terminal(command, size, {"EDITOR": editor}, controlling=controlling) as terminal:
        if moment == "loading":
            terminal.wait_until(lambda: b"\x1b[?1049h" in terminal.received, "the first output")
            yield terminal, 0
            return
        terminal.wait_for(READY)
        terminal.send(ENTER)
        reach(terminal, 4)
        if moment in ("drawing", "stalled"):
            if moment == "stalled":
                stall(terminal)
                terminal.send("c")
                terminal.wait_unread(lambda: saved(name).size >= 9, "saving to go on while nothing can be shown")
            else:
                draw_on(terminal, 5)
        length = 9 if moment == "stalled" else position(terminal)[1]
        if moment == "editing":
            terminal.send("E")
            terminal.wait_for("is open")
        yield terminal, length


def end(terminal, ending):
    """End the app without reading its output. Returns the seconds that it took."""
    start = time.perf_counter()
    if ending == "closed stdin":
        terminal.hang_up()
    else:
        os.kill(terminal.pid, getattr(signal, ending))
    terminal.wait_unread(lambda: terminal.status is not None, f"the app to end on {ending}", 20)
    return time.perf_counter() - start


def kill_at_random(name, random):
    """Press keys, kill -9, and open the store. Returns for how many seconds the screen had shown what it lacks."""
    with Terminal(explore("--tree", name, *ENDLESS)) as terminal:
        terminal.wait_for("entropy")
        terminal.send(" ")
        history, kill_at = [(terminal.received_at, "Once upon a")], time.monotonic() + random.uniform(0, 2.5)
        known = saved(name).size if name in Library() else 3  # the opening words alone are not worth a file
        while (left := kill_at - time.monotonic()) > 0:
            terminal.send(random.choice([" ", " ", ENTER, DOWN, LEFT, "c", "r"]))
            terminal.watch(min(random.uniform(0, 0.15), left))
            if terminal.received.endswith(FRAME_END) and (match := BEFORE_THE_CURSOR.search(terminal.text)):
                history.append((terminal.received_at, match[1].strip()))
        os.kill(terminal.pid, signal.SIGKILL)
        killed = time.perf_counter()
        assert terminal.wait() == -signal.SIGKILL
    tree = saved(name) if name in Library() else None
    assert (tree.size if tree else 3) >= known
    texts = [tree.spell(node.path()) for node in tree.root.subtree() if not node.children] if tree else [b"Once upon a"]
    lost = (moment for moment, shown in history if not any(shown.encode() in text for text in texts))
    return max((killed - moment for moment in lost), default=0.0)


def rest(terminal, pid):
    """Wait until the work that follows a key is over."""
    process, before = psutil.Process(pid), None
    for _ in range(600):
        now = (sum(process.cpu_times()[:2]), len(terminal.received))
        if now == before:
            return
        before = now
        terminal.watch(0.15)
    raise AssertionError(f"the app never comes to rest:\n{terminal.text}")


def cost_of_keys(terminal, pid, keys):
    """The bytes that each key causes, with all that idle work paints after it."""
    costs = []
    rest(terminal, pid)
    for key in keys:
        before = len(terminal.received)
        terminal.send(key)
        terminal.wait_until(lambda before=before: len(terminal.received) > before, "an answer to the key")
        rest(terminal, pid)
        costs.append(len(terminal.received) - before)
    return costs


def highlight_moves(count):
    return [DOWN] * (count - count // 3) + [UP] * (count // 3)


def cost_of_idling(terminal, pid, seconds):
    """Bytes sent and seconds of CPU used."""
    terminal.settle(1.0)
    rest(terminal, pid)
    process = psutil.Process(pid)
    before = sum(process.cpu_times()[:2])
    return terminal.watch(seconds), sum(process.cpu_times()[:2]) - before
