"""What the driver sends in place of a frame."""

import random

import pyte

from tokenwalk.tui.terminal.driver import shortened

STYLED = ["\x1b[7m{}\x1b[0m", "\x1b[4;38;5;98m{}\x1b[0m", "\x1b[38;5;244m{}\x1b[0m", "\x1b[38;5;9;48;5;4m{}\x1b[0m"]


def test_a_shortened_frame_paints_the_same_cells():
    chance, screens = random.Random(0), [pyte.Screen(80, 4), pyte.Screen(80, 4)]
    whole = short = 0
    for _ in range(200):
        frame, room = f"\x1b[1;1H\n\x1b[{chance.randint(1, 4)};1H", chance.choice([80, 80, 50])
        while room:
            text = chance.choice(" x ") * min(chance.randint(1, 40), room)
            frame += chance.choice(["{}", "{}", *STYLED]).format(text)
            room -= len(text)
        for screen, data in zip(screens, (frame, shortened(frame)), strict=True):
            pyte.Stream(screen).feed(data)
        first, second = ([[screen.buffer[y][x] for x in range(80)] for y in range(4)] for screen in screens)
        assert first == second
        whole, short = whole + len(frame), short + len(shortened(frame))
    assert short < 0.9 * whole
