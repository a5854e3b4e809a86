"""A suite of chats with many walks each, against llama-server on the same weights."""

import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from statistics import median

import httpx2

from scripts.benchmark.contender import THREADS, timed
from scripts.benchmark.figures import heading, ratio, row
from scripts.benchmark.peers import Contender
from tests.support.gguf_writer import SMOLLM2, smollm2_gguf
from tests.support.llama_server import llama_server

SYSTEM = "You help people with everyday questions. Answer in one short sentence, and say so if you do not know."
QUESTIONS = {  # with what a right answer holds
    "What is the capital of Australia?": "Canberra",
    "Which planet is nearest to the sun?": "Mercury",
    "How many legs does a spider have?": "eight",
    "Who wrote Pride and Prejudice?": "Austen",
    "What gas do plants take from the air?": "carbon dioxide",
    "What is twelve times twelve?": "144",
    "Which ocean lies between Africa and Australia?": "Indian",
    "What do bees make from nectar?": "honey",
    "In which city is the Colosseum?": "Rome",
    "What language is spoken in Brazil?": "Portuguese",
    "Why does ice float on water?": "dens",
    "What colour do blue and yellow paint make?": "green",
    "Which organ pumps blood around the body?": "heart",
    "When did the Second World War end?": "1945",
    "What makes bread dough rise?": "yeast",
    "Which metal is liquid at room temperature?": "ercury",
    "How many minutes are there in two hours?": "120",
    "What is the longest river in Egypt?": "Nile",
    "Who painted the Mona Lisa?": "Leonardo",
    "What causes the tides?": "oon",
}
SETTINGS = {"n": 32, "temperature": 0.7, "max_tokens": 32, "seed": 1}
CACHES = ("--kv-unified", "--no-kv-unified")
TRIAL = 2  # chats on which the server's options are compared


def chats(system=SYSTEM):
    return [
        {"messages": [{"role": "system", "content": system}, {"role": "user", "content": question}], "match": answer}
        for question, answer in QUESTIONS.items()
    ]


CASES = chats()


def served(path, cases, settings, *options, slots=64, slot_tokens=128):
    """Return the seconds that llama-server takes, with every slot kept busy, and the characters that it drew."""
    sizes = ("--threads", THREADS, "--parallel", slots, "--ctx-size", slots * slot_tokens, "--cache-ram", 0)
    with (
        llama_server(path, *map(str, sizes), *options) as server,
        httpx2.Client(trust_env=False, timeout=None) as client,
        ThreadPoolExecutor(slots // settings["n"] + 1) as threads,
    ):

        def ask(case):
            request = {"messages": case["messages"], **settings}
            response = client.post(f"{server.url}/v1/chat/completions", json=request).raise_for_status().json()
            assert len(response["choices"]) == settings["n"]
            return sum(len(choice["message"]["content"]) for choice in response["choices"])

        return timed(lambda: sum(threads.map(ask, cases)))


def drawn(python, model, cases, settings):
    """Return the seconds of `odds --cases`, the characters that it drew, the model's own seconds, and the peak MB."""
    with Contender(python, "public", model) as contender:
        return *contender.run("suite", cases, settings), contender.peak


def run(rounds):
    def server(cases, flash, cache):
        return served(smollm2_gguf("f32"), cases, SETTINGS | {"samplers": ["temperature"]}, "-fa", flash, cache)

    def pace(options):
        seconds, characters = server(CASES[:TRIAL], *options)
        return seconds / characters

    best = min(product(("on", "off"), CACHES), key=pace)
    turns = [(drawn(sys.executable, SMOLLM2, CASES, SETTINGS), server(CASES, *best)) for _ in range(rounds)]
    (ours, our_text, _, peaks), (theirs, their_text) = (zip(*runs, strict=True) for runs in zip(*turns, strict=True))
    heading(f"{len(CASES)} chats × {SETTINGS['n']} walks", "time", "characters drawn", "our speed-up", "peak memory")
    row("`odds --cases`", f"{median(ours):.1f} s", f"{our_text[0]:,}", "", f"{max(peaks):,.0f} MB")
    name = "llama-server, `--flash-attn {} {}`".format(*best)
    row(name, f"{median(theirs):.1f} s", f"{their_text[0]:,}", ratio(theirs, ours), "")
