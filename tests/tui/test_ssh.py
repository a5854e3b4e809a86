"""The installed program behind a real OpenSSH server, and in tmux."""

import ctypes
import os
import re
import signal
import subprocess
import tempfile
from statistics import median

import pytest
import regex

from tests.support.running_app import (
    ENDLESS,
    READY,
    cost_of_idling,
    cost_of_keys,
    draw_on,
    explore,
    gone,
    highlight_moves,
    position,
    reach,
    saved,
    spelt,
)
from tests.support.ssh_server import SlowLink, SshServer, find
from tests.support.terminal import ENTER, ESCAPE, LEFT, Terminal, pasted

pytestmark = pytest.mark.ssh


@pytest.fixture
def server(tmp_path, gpt2):
    with SshServer(tmp_path) as server:
        yield server


@pytest.fixture
def tmux():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        command = [find("tmux"), "-S", f"{folder}/socket", "-f", "/dev/null"]
        yield command
        subprocess.run([*command, "kill-server"], capture_output=True)


def test_a_killed_client_ends_the_app_with_everything_saved(server):
    with server.terminal(explore("--tree", "cut", *ENDLESS)) as terminal:
        terminal.wait_for(READY)
        draw_on(terminal, 10)
        length, app = position(terminal)[1], server.remote_pid
        os.kill(terminal.pid, signal.SIGKILL)
    with server.terminal(["cat"]) as clock:
        clock.wait_until(lambda: gone(app), "the end of the app", timeout=20)
    assert len(saved("cut").line) >= length
    with server.terminal(explore("--resume")) as terminal:
        terminal.wait_for("saved as cut")
        assert position(terminal)[1] == len(saved("cut").line)
        terminal.send("q")
        assert terminal.wait() == 0
        assert terminal.restored


def test_without_a_terminal_it_asks_for_one(server):
    command = server.client(explore(), terminal=False)
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert "ssh -t" in result.stderr


def test_a_key_costs_few_bytes_and_rest_costs_nothing(server):
    with server.terminal(explore(*ENDLESS)) as terminal:
        terminal.wait_for(READY)
        app = server.remote_pid
        assert median(cost_of_keys(terminal, app, [" ", ENTER, " ", LEFT, ENTER])) <= 20_000
        assert median(cost_of_keys(terminal, app, highlight_moves(5))) <= 3_000
        sent, cpu = cost_of_idling(terminal, app, 2)
        assert sent == 0
        assert cpu < 0.015  # the system counts in hundredths of a second


def test_a_slow_link_drops_frames_and_never_keys(server):
    with (
        SlowLink(server.port) as link,
        server.terminal(explore("--tree", "slow", *ENDLESS), port=link.port) as terminal,
    ):
        terminal.wait_for(READY)
        draw_on(terminal, 100)
        typed = " The quick brown fox jumps over the lazy dog 0123456789"
        for key in "xi" + typed + ENTER:  # the first only stops the drawing
            terminal.send(key)
            terminal.watch(0.01)
        terminal.wait_for(re.compile(r"  typed\b"))
        tip = position(terminal)[0]
        for _ in range(90):  # a key held down: a frame for each would take the link about ten seconds
            terminal.send(LEFT)
            terminal.watch(0.03)
        reach(terminal, tip - 90)
        terminal.send("q")
        assert terminal.wait() == 0
        assert terminal.restored
    assert spelt(saved("slow")).endswith(typed)
    assert link.backlog < 3  # a slower machine only sends less


def test_in_tmux_the_app_outlives_the_link(server, tmux):
    with server.terminal([*tmux, "new-session", *explore("--tree", "kept")]) as terminal:
        terminal.wait_for(READY)
        terminal.send(ENTER + "e")
        terminal.wait_for("typing")
        terminal.send(ESCAPE)
        terminal.wait_until(lambda: "typing" not in terminal.text)
        terminal.send(pasted(", one\rtwo") + "\nthree" + ENTER)  # Ctrl+J is a line feed
        reach(terminal, 10)
        terminal.send("Y")
        terminal.wait_for("Copied")
        os.kill(terminal.pid, signal.SIGKILL)
    text = "Once upon a time, one\ntwo\nthree"
    assert subprocess.run([*tmux, "show-buffer"], capture_output=True, text=True).stdout == text
    with server.terminal([*tmux, "attach"], (80, 24)) as terminal:
        terminal.wait_until(lambda: "quit" in terminal.lines[22] and position(terminal) == (10, 10))
        terminal.send(LEFT)
        reach(terminal, 9)
        terminal.send("q")
        assert terminal.wait() == 0
    assert spelt(saved("kept")) == text


@pytest.mark.parametrize("word", ["मुझे यह किताब पसंद है ", "கொடு", "👍🏽🇮🇳"])
def test_in_tmux_characters_stay_whole_and_borders_in_place(word, tmux, gpt2):
    def check(terminal):
        terminal.settle()
        lines = subprocess.run([*tmux, "capture-pane", "-p"], capture_output=True, text=True).stdout.splitlines()
        boxed = [line for line in lines if line[:1] in "│┃" and line]
        assert word.strip() in "".join(boxed), "\n".join(lines)
        for line in boxed:
            assert line[-1] in "│┃" and ctypes.CDLL(None).wcswidth(line, 999) == 80, "\n".join(lines)
            assert not regex.match(r"\p{M}|\p{Emoji_Modifier}", line[2:]) and not line.strip("│┃ ").endswith("्"), line

    with Terminal([*tmux, "new-session", *explore("a" + word * 24)], (80, 25)) as terminal:
        terminal.wait_for("entropy")
        check(terminal)
        terminal.send("e")
        terminal.wait_for("typing")
        check(terminal)
