"""How the explorer fares on a bad link. Run as `python -m scripts.benchmark.link`; it needs sshd and ssh."""

import argparse
import os
import random
import re
import signal
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.support.running_app import (
    ENDINGS,
    ENDLESS,
    MOMENTS,
    READY,
    caught,
    cost_of_idling,
    cost_of_keys,
    draw_on,
    end,
    explore,
    gone,
    highlight_moves,
    kill_at_random,
    position,
    saved,
)
from tests.support.ssh_server import SlowLink, SshServer
from tests.support.terminal import ENTER, LEFT
from tokenwalk.models.load import Choice, load_model


def show(what, figure, unit):
    print(f"{what:<52}{figure:>8.2f} {unit}", flush=True)


def endings(server, options):
    for ending in ENDINGS:
        for moment in MOMENTS:
            name = f"{ending} {moment}"
            with caught(moment, ending, name, server.folder) as (terminal, length):
                seconds = end(terminal, ending)
            assert terminal.status == 0 and (not length or len(saved(name).line) >= length)
            show(f"exit after {ending}, {moment}", seconds, "s")
    with server.terminal(explore("--tree", "cut", *ENDLESS)) as terminal:
        terminal.wait_for(READY)
        draw_on(terminal, 10)
        app, start = server.remote_pid, time.perf_counter()
        os.kill(terminal.pid, signal.SIGKILL)
        terminal.wait_unread(lambda: gone(app), "the app to end", 20)
        show("exit after a killed client, drawing", time.perf_counter() - start, "s")
        assert len(saved("cut").line) >= position(terminal)[1]


def traffic(server, options):
    with server.terminal(explore(*ENDLESS)) as terminal:
        terminal.wait_for(READY)
        app = server.remote_pid
        draw_on(terminal, 200)  # so that the Prompt pane is full
        terminal.send("x")
        terminal.wait_for("Drew")
        for what, keys in [
            ("moving the highlight", highlight_moves(21)),
            ("taking a token", [ENTER] * 15),
            ("drawing a token", [" "] * 15),
            ("going back", [LEFT] * 15),
        ]:
            show(f"median output for {what}", median(cost_of_keys(terminal, app, keys)) / 1000, "KB")
        sent, cpu = cost_of_idling(terminal, app, 10)
        show("output in 10 s at rest", sent, "bytes")
        show("CPU in 10 s at rest", cpu, "s")


def lag(server, options):
    with SlowLink(server.port) as link, server.terminal(explore(*ENDLESS), port=link.port) as terminal:
        terminal.wait_for(READY)
        terminal.settle(1)
        lags, sent, frames, first = [], 0, 0, position(terminal)[0]
        for _ in range(5):
            before = len(terminal.received)
            terminal.send("c")
            sent += terminal.watch(4)
            assert "Drawing:" in terminal.text
            frames += len(re.findall(rb"Drawing: ", terminal.received[before:]))
            start = time.perf_counter()
            terminal.send("x")
            terminal.wait_for("Drew")
            lags.append(terminal.received_at - start)
            terminal.settle(1)
        show("256 kbit/s: output while drawing", sent / 20_000, "KB/s")
        show("256 kbit/s: tokens a frame", (position(terminal)[0] - first) / frames, "")
        show("256 kbit/s: key to stopped drawing on screen, median", median(lags), "s")
        show("256 kbit/s: the same, worst of 5", max(lags), "s")
        goal = position(terminal)[0] - 60
        for _ in range(60):
            start = time.perf_counter()
            terminal.send(LEFT)
            terminal.watch(1 / 30)
        terminal.wait_until(lambda: position(terminal)[0] == goal)
        show("256 kbit/s: lag after holding ← for 2 s", terminal.received_at - start, "s")


def kills(server, options):
    moments = random.Random(1)
    losses = [kill_at_random(f"killed-{index // 5}", moments) for index in range(options.kills)]
    show(f"kill -9, {options.kills} times: oldest change lost", max(losses, default=0), "s")


def main():
    parts = {part.__name__: part for part in (endings, traffic, lag, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="how often to kill -9 (default 100)")
    parser.add_argument("--only", choices=parts, action="append", help="run this part alone; repeats")
    options = parser.parse_args()
    load_model(Choice("gpt2"))
    with tempfile.TemporaryDirectory() as folder, SshServer(folder) as server:
        config = Path(folder, "config.toml")
        config.touch()
        os.environ.update(TOKENWALK_DATA_DIR=folder, TOKENWALK_CONFIG=str(config), LC_ALL="C.UTF-8")
        for name in ("NO_COLOR", "VISUAL"):
            os.environ.pop(name, None)
        for name in options.only or parts:
            parts[name](server, options)
    print(f"load average {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
