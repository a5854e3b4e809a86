"""The installed program with the real GPT-2, in a real terminal."""

import os
import random
import re
import shlex
import signal
import subprocess

import psutil
import pytest

from tests.support.running_app import (
    ENDINGS,
    MOMENTS,
    PROGRAM,
    READY,
    caught,
    end,
    explore,
    gone,
    kill_at_random,
    position,
    reach,
    saved,
    script,
    spelt,
)
from tests.support.terminal import DOWN, ENTER, ESCAPE, LEFT, Terminal
from tokenwalk.engine.storage.library import Library


@pytest.fixture(scope="module", autouse=True)
def downloaded(gpt2):
    """So that no test waits for the model's first download."""


def leave(terminal):
    terminal.send("q")
    assert terminal.wait() == 0
    assert terminal.restored


def whole(terminal):
    """Whether the header, the footer and a border on both sides of every row between them are there."""
    lines = terminal.lines
    framed = all(line[0] != " " and line[-1] != " " for line in lines[1:-5])
    return framed and "tokenwalk" in lines[0] and "quit" in lines[-1]


def styles(terminal):
    """The parameters of each style code that was sent."""
    return {code.decode() for code in re.findall(rb"\x1b\[([\d;]*)m", terminal.received)}


def test_a_first_walk_branches_lowers_top_p_and_resumes_by_the_printed_command():
    with Terminal([PROGRAM, "--seed", "1"]) as terminal:
        terminal.wait_for("typing")
        terminal.send(ENTER)
        terminal.wait_for(re.compile(r"\b1 +·time +17\.7%"))
        terminal.wait_until(lambda: whole(terminal))
        terminal.send(ENTER + "   ")
        reach(terminal, 7)
        terminal.send(LEFT * 4 + DOWN + ENTER)
        terminal.wait_for("Once upon a certain")
        terminal.send(LEFT)
        terminal.wait_for("entropy 8.5 bits")
        terminal.send("s" + DOWN * 2 + "0.2" + ENTER + "s")
        terminal.wait_for("2 of 50,257 kept")
        terminal.wait_for(re.compile(r"·moment .* top-p"))
        terminal.wait_for(re.compile(r"68% time.*\n.*32% certain"))
        leave(terminal)
        command = shlex.split(terminal.wait_for(re.compile("Resume with: (.*)", re.DOTALL))[1].replace("\n", ""))
    assert saved("once-upon-a").size == 8
    with Terminal(command) as terminal:
        terminal.wait_for("2 of 50,257 kept")
        terminal.wait_for(re.compile(r"68% time.*\n.*32% certain"))
        assert position(terminal) == (3, 4)
        leave(terminal)


def test_a_prompt_comes_through_a_pipe_and_keys_from_the_terminal():
    with Terminal(explore("-", "--tree", "piped"), stdin=subprocess.PIPE) as terminal:
        terminal.process.stdin.write(b"The capital\r\nof France\n")
        terminal.process.stdin.close()
        terminal.wait_for("entropy")
        terminal.send(ENTER)
        reach(terminal, 6)
        leave(terminal)
    assert spelt(saved("piped")).startswith("The capital\nof France")


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        pytest.param(["\x1b[20", "0~q\r\nq\rq\x1b[2", "01~"], "q\nq\nq", id="a paste never commits"),
        pytest.param(["eno" + ESCAPE + "iyes"], "yes", id="Esc counts when the next key comes with it"),
        pytest.param(["\x1b]11;rgb:1b/2b/34\x07ia\x1bP>|tmux\x1b\\b"], "ab", id="a terminal's replies are no keys"),
        pytest.param(["\x1b[200~no end"], "no end", id="a paste ends after a silence"),
    ],
)
def test_input_arrives_as_it_was_meant(pieces, text):
    with Terminal(explore("--tree", "typed")) as terminal:
        terminal.wait_for(READY)
        for piece in pieces:
            terminal.send(piece)
            terminal.watch(0.02)
        terminal.wait_for(re.compile(r"[1-9]\d* tokens? "))
        assert position(terminal) == (3, 3)
        terminal.send(ENTER)
        leave(terminal)
    assert spelt(saved("typed")) == "Once upon a" + text


def test_over_ssh_an_arrow_key_may_be_cut_after_its_escape():
    with Terminal(explore(), env={"SSH_CONNECTION": "here"}) as terminal:
        terminal.wait_for(READY)
        terminal.send("iac")
        terminal.wait_for("ac▌")
        terminal.send(ESCAPE)
        terminal.watch(0.15)
        terminal.send("[Db")
        terminal.wait_for("ab▌c", timeout=20)


def test_the_terminal_s_own_cursor_is_at_the_caret():
    with Terminal(explore()) as terminal:
        terminal.wait_for(READY)
        terminal.send("i漢字ab" + LEFT)
        terminal.wait_for("a▌b")
        cursor = terminal.screen.cursor
        terminal.wait_until(lambda: terminal.screen.buffer[cursor.y][cursor.x + 1].data == "b", "the cursor", 20)
        assert terminal.screen.buffer[cursor.y][cursor.x].data == "▌"


def test_a_paste_past_the_limit_is_refused_before_its_end_has_come():
    with Terminal(explore()) as terminal:
        terminal.wait_for(READY)
        terminal.flood("\x1b[200~" + "q" * 10_000_001, 60)
        terminal.wait_for("over the limit of 10 MB", timeout=20)
        terminal.send("qq\x1b[201~" + ENTER)
        reach(terminal, 4)


def test_a_megabyte_of_keys_holds_back_neither_the_screen_nor_a_signal():
    """That is how a paste arrives from a terminal that does not bracket it."""
    with Terminal(explore()) as terminal:
        terminal.wait_for(READY)
        terminal.flood("i" + "and so on " * 100_000, 1.5)
        terminal.wait_for("and so on and so on", timeout=20)
        end(terminal, "SIGTERM")
        assert terminal.wait() == 0


def test_tokens_that_spell_escapes_and_markup_are_drawn_as_text(gpt2):
    ids = [215, 60, 15, 26, 71, 72, 195, 215, 58, 19, 16, 76, 13412, 87]
    assert b"".join(gpt2.vocabulary.pieces[id] for id in ids) == b"\x1b]0;hi\x07\x1b[41m[/x"
    with Terminal(explore("--ids", ",".join(map(str, ids)))) as terminal:
        terminal.wait_for("entropy")
        terminal.wait_for(r"\x1b[41m[/x")
        terminal.send(" ")
        reach(terminal, len(ids) + 1)
        leave(terminal)
        assert terminal.screen.title == ""
        assert "41" not in styles(terminal)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("moment", MOMENTS)
def test_an_ending_saves_everything_and_restores_the_terminal(moment, ending, tmp_path):
    with caught(moment, ending, "ended", tmp_path) as (terminal, length):
        children = psutil.Process(terminal.pid).children() if moment == "editing" else []
        end(terminal, ending)
        assert terminal.wait() == 0
        assert all(gone(child.pid) for child in children)
        if ending != "closed stdin":
            assert terminal.restored
            assert ("Resume with" in terminal.text) == bool(length)
    if length:
        assert len(saved("ended").line) >= length
        assert spelt(saved("ended")).startswith("Once upon a time")


def test_a_hail_of_signals_ends_it_as_cleanly_as_one(tmp_path):
    """A closing terminal, `timeout` and systemd all send SIGCONT too, and a shell repeats SIGHUP."""
    with caught("drawing", "SIGHUP", "hail", tmp_path) as (terminal, length):

        def ended():
            for number in (signal.SIGCONT, signal.SIGHUP, signal.SIGTERM):
                terminal.process.send_signal(number)
            return terminal.status is not None

        terminal.wait_until(ended, "the end", timeout=20)
        assert terminal.wait() == 0
        assert terminal.restored
    assert len(saved("hail").line) >= length


def test_a_stopped_app_gives_the_terminal_back_and_takes_it_again():
    with Terminal(explore()) as terminal:
        terminal.wait_for(READY)
        os.kill(terminal.pid, signal.SIGTSTP)
        terminal.wait_until(lambda: psutil.Process(terminal.pid).status() == psutil.STATUS_STOPPED)
        terminal.read()
        assert terminal.restored
        os.kill(terminal.pid, signal.SIGCONT)
        terminal.wait_until(lambda: whole(terminal))
        leave(terminal)


def test_after_kill_9_the_store_holds_what_was_on_screen_a_second_earlier():
    moments = random.Random(0)
    assert max(kill_at_random("killed", moments) for _ in range(3)) < 1
    assert saved("killed").size > 3


@pytest.mark.parametrize(
    ("env", "colours"),
    [
        ({"TERM": "xterm-256color"}, "256"),
        ({"TERM": "xterm"}, "16"),
        ({"NO_COLOR": "1", "COLORTERM": "truecolor"}, "none"),
    ],
)
def test_only_the_colours_that_the_terminal_has_are_sent(env, colours):
    with Terminal(explore(), env=env) as terminal:
        terminal.wait_for(re.compile(r"> +1 +·time"))
        terminal.wait_for("┏━ Next token")  # the highlight and the focus need no colour
        leave(terminal)
    codes = styles(terminal)
    assert not any("38;2;" in code or "48;" in code for code in codes)
    assert any("38;5;" in code for code in codes) == (colours == "256")
    assert any(re.search(r"\b([349]|10)[0-8]\b", code) for code in codes) == (colours != "none")


@pytest.mark.parametrize("env", [{"LC_ALL": "C"}, {"LANG": "de_DE.ISO-8859-1"}, {}], ids=str)
def test_a_locale_without_utf_8_gets_only_ascii(env):
    env = dict.fromkeys(["LC_ALL", "LC_CTYPE", "LANG"]) | env
    with Terminal(explore("Café 🙂 ×"), env=env) as terminal:
        terminal.wait_for("entropy")
        terminal.send(" ")
        terminal.wait_for("saved")
        terminal.wait_until(lambda: whole(terminal))
        terminal.send("V")
        terminal.wait_until(lambda: "Next token" not in terminal.text)
        terminal.send("q")
        terminal.wait_for("Next token")
        leave(terminal)
        command = terminal.wait_for(re.compile("Resume with: (.*)", re.DOTALL))[1].replace("\n", "")
    assert terminal.received.isascii()
    words = subprocess.run(["bash", "-c", f"printf '%s\\n' {command}"], capture_output=True).stdout.decode()
    assert words.splitlines()[-2:] == ["--tree", "café"]


def test_the_screen_follows_the_window_and_says_when_it_is_too_small():
    with Terminal(explore(), env={"COLUMNS": 80, "LINES": 24}) as terminal:  # as some shells export them
        terminal.wait_for(READY)
        for size in [(120, 40), (60, 20), (40, 10), (1, 1), (200, 60), (80, 24)]:
            terminal.resize(*size)
            if size == (1, 1):
                terminal.watch(0.2)
            elif size < (60, 20):
                terminal.wait_for("too small: 40x10")
            else:
                terminal.wait_until(lambda: whole(terminal) and READY in terminal.text, f"a whole screen of {size}")
        leave(terminal)


def test_without_a_terminal_it_points_to_the_commands(program):
    result = subprocess.run([program], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout) == (2, "")
    assert "ssh -t" in result.stderr
    assert "tokenwalk --help" in result.stderr


def test_the_editor_gets_the_terminal_and_gives_it_back_whole(tmp_path):
    editor = script(tmp_path, 'trap "" INT QUIT; echo Which word; read word; echo "Once upon a $word" > "$1"')
    with Terminal(explore("--tree", "edited"), env={"EDITOR": editor}) as terminal:
        terminal.wait_for(READY)
        terminal.send("E")
        terminal.wait_for("Which word")
        assert terminal.restored
        terminal.resize(100, 30)
        terminal.send("\x03\x1c")  # Ctrl+C and Ctrl+\ are meant for the editor
        terminal.watch(0.1)
        terminal.send("hill\n")
        terminal.wait_until(lambda: whole(terminal) and "Once upon a hill" in terminal.text)
        terminal.send(LEFT)
        reach(terminal, 3)
        leave(terminal)
    assert spelt(saved("edited")) == "Once upon a hill"


def test_a_missing_editor_is_named_and_the_app_goes_on(tmp_path):
    with Terminal(explore(), env={"EDITOR": tmp_path / "missing"}) as terminal:
        terminal.wait_for(READY)
        terminal.send("E")
        terminal.wait_until(lambda: "Cannot start" in terminal.text and whole(terminal))
        leave(terminal)


def test_two_copies_on_one_tree_both_keep_their_work():
    with Terminal(explore("--tree", "shared")) as first:
        first.wait_for(READY)
        first.send(ENTER + LEFT)
        first.wait_until(lambda: "shared" in Library() and saved("shared").cursor.depth == 3)
        with Terminal(explore("--tree", "shared")) as second:
            second.wait_for("open in another")
            second.send("i zebra" + ENTER)
            first.send("i hill" + ENTER)
            leave(first)
            leave(second)
            assert "shared-2" in second.text.replace("\n", "")
    assert (spelt(saved("shared")), spelt(saved("shared-2"))) == ("Once upon a hill", "Once upon a zebra")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(["--model", "./nowhere"], "nowhere"), (["--model", "."], "config.json"), (["--ids", "50257"], "--ids")],
)
def test_a_mistake_on_the_command_line_ends_with_status_2_and_a_message(arguments, named, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Terminal(explore(*arguments), (200 + len(str(tmp_path)), 24)) as terminal:
        assert terminal.wait() == 2
        assert terminal.restored
        assert re.fullmatch(f"tokenwalk: .*{named}.*", terminal.text.strip())
    assert not Library().listings()
