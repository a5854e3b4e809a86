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


def show(what, figure, unit, limit=None):
    """Returns whether the figure is within its limit."""
    within = limit is None or figure <= limit
    verdict = "" if limit is None else f"  (limit {limit:g}{'' if within else ', MISSED'})"
    print(f"{what:<52}{figure:>8.2f} {unit}{verdict}", flush=True)
    return within


def endings(server, options):
    for ending in ENDINGS:
        for moment in MOMENTS:
            name = f"{ending} {moment}"
            with caught(moment, ending, name, server.folder) as (terminal, length):
                seconds = end(terminal, ending)
            assert terminal.status == 0 and (not length or len(saved(name).line) >= length)
            yield show(f"exit after {ending}, {moment}", seconds, "s", 2)
    with server.terminal(explore("--tree", "cut", *ENDLESS)) as terminal:
        terminal.wait_for(READY)
        draw_on(terminal, 10)
        app, start = server.remote_pid, time.perf_counter()
        os.kill(terminal.pid, signal.SIGKILL)
        while not gone(app) and time.perf_counter() < start + 20:
            time.sleep(0.002)
        yield show("exit after a killed client, drawing", time.perf_counter() - start, "s", 2)
        assert len(saved("cut").line) >= position(terminal)[1]


def traffic(server, options):
    with server.terminal(explore(*ENDLESS)) as terminal:
        terminal.wait_for(READY)
        app = server.remote_pid
        draw_on(terminal, 200)  # so that the Prompt pane is full
        terminal.send("x")
        terminal.wait_for("Drew")
        for what, keys, limit in [
            ("moving the highlight", highlight_moves(21), 3),
            ("taking a token", [ENTER] * 15, 20),
            ("drawing a token", [" "] * 15, 20),
            ("going back", [LEFT] * 15, 20),
        ]:
            yield show(f"median output for {what}", median(cost_of_keys(terminal, app, keys)) / 1000, "KB", limit)
        sent, cpu = cost_of_idling(terminal, app, 10)
        yield show("output in 10 s at rest", sent, "bytes", 0)
        yield show("CPU in 10 s at rest", cpu, "s", 0.015)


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
        yield show("256 kbit/s: output while drawing", sent / 20_000, "KB/s")
        yield show("256 kbit/s: tokens a frame", (position(terminal)[0] - first) / frames, "")
        yield show("256 kbit/s: key to stopped drawing on screen, median", median(lags), "s")
        yield show("256 kbit/s: the same, worst of 5", max(lags), "s")
        goal = position(terminal)[0] - 60
        for _ in range(60):
            start = time.perf_counter()
            terminal.send(LEFT)
            terminal.watch(1 / 30)
        terminal.wait_until(lambda: position(terminal)[0] == goal)
        yield show("256 kbit/s: lag after holding ← for 2 s", terminal.received_at - start, "s")


def kills(server, options):
    moments = random.Random(1)
    losses = [kill_at_random(f"killed-{index // 5}", moments) for index in range(options.kills)]
    yield show(f"kill -9, {options.kills} times: oldest change lost", max(losses, default=0), "s", 1)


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
        verdicts = [within for name in options.only or parts for within in parts[name](server, options)]
    print(f"load average {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    raise SystemExit(main())
