"""One engine in a process of its own. It reads a workload's name from stdin and answers with the seconds it took.

The peers run this in environments of their own, so each class imports only what it needs.
"""

import csv
import gc
import io
import json
import os
import random
import sys
import time
import warnings
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

THREADS = int(os.environ.get("BENCHMARK_THREADS", 2))
WALK, WALKS, LENGTH, BEAMS = 64, 8, 32, 5
VOCABULARY = 50257
# The engine's modules that the last release has under another name.
IN_RELEASE = {"inference.predictor": "predictor", "inference.walks": "analysis.walks"}


def timed(work, clock=time.perf_counter):
    start = clock()
    result = work()
    return clock() - start, result


class Tokenwalk:
    """This checkout or the last release, whichever the process's environment has."""

    def __init__(self, precision="fp32", name="gpt2"):
        from tokenwalk.models.load import Choice, load_model

        self.model = load_model(Choice(name, precision, THREADS))

    def _module(self, name):
        is_release = find_spec("tokenwalk.engine.inference") is None
        return import_module(f"tokenwalk.engine.{IN_RELEASE.get(name, name) if is_release else name}")

    def _fresh(self):
        self.model.pool.clear()
        return self._module("inference.predictor").Predictor(self.model)

    def _draw(self, predictor, ids, count, length, settings=None):
        """The walks' tokens. With `settings`, end-of-text is ruled out."""
        walks, sampler, trace = map(self._module, ("inference.walks", "sampling.sampler", "sampling.trace"))
        sampler = sampler.Sampler(seed=1)
        if settings is not None:
            sampler = sampler.updated(settings).with_bias(self.model.vocabulary.end, -100)
        drawn = [walks.Walk(stream) for stream in range(count)]
        for _ in walks.draw_walks(predictor, trace.Text(tuple(ids), len(ids)), sampler, drawn, length):
            pass
        assert all(len(walk.tokens) == length for walk in drawn), "a walk ended early, which would flatter us"
        return [walk.tokens for walk in drawn]

    def first(self, ids):
        return timed(lambda: self._fresh().after(ids[:3]).top(1)[0])

    def one(self, ids):
        predictor = self._fresh()
        predictor.after(ids[:64])
        return timed(lambda: self._draw(predictor, ids[:64], 1, WALK + 1))[0] / WALK, None

    def eight(self, ids):
        predictor = self._fresh()
        return timed(lambda: self._draw(predictor, ids[:256], WALKS, LENGTH))

    def walks(self, ids, count, length, settings):
        predictor = self._fresh()
        return timed(lambda: self._draw(predictor, ids, count, length, settings))

    def grow(self, folder, words, size, depth):
        """Save a line of prose, with branches of six tokens from random places. Its figures are made up."""
        from tokenwalk.engine.distribution import Figures

        chance = random.Random(size)
        tree = self._module("tree.tree").Tree(self.model.identity, self._module("sampling.sampler").Sampler(seed=1))
        tree.bind(tree.model, self.model.vocabulary)
        tip = tree.extend(tree.root, [words[index % len(words)] for index in range(depth)], "prompt")
        places = tip.path()
        while tree.size < size:
            places.append(tree.extend(chance.choice(places), chance.sample(words, min(6, size - tree.size)), "typed"))
        for node in tree.root.subtree():
            tree.note(node, Figures(-chance.expovariate(0.3), 3, 5.0))
        tree.move(tip)
        self._module("storage.autosave").save_new(self._module("storage.library").Library(Path(folder)), tree, "tree")

    def open(self, folder):
        owner = self._module("storage.autosave").Autosave
        library = self._module("storage.library").Library(Path(folder))
        gc.collect()
        seconds, opened = timed(lambda: owner.open(library, "tree"))
        opened.close()
        return seconds, opened.tree.size

    def beam(self, ids):
        from tokenwalk.engine.inference.search import beam_search

        predictor = self._fresh()
        return timed(lambda: list(beam_search(predictor, tuple(ids[:256]), LENGTH, 1, BEAMS))[-1].results[0].tokens)

    def score(self, ids):
        from tokenwalk.engine.inference.scoring import Passage, score
        from tokenwalk.engine.sampling.sampler import Sampler

        scores = score(self._fresh(), [Passage(tuple(ids[:512]), 1, 0)], Sampler())
        return timed(lambda: sum(each.figures.logprob for each in scores))

    def _command(self, *arguments, clock=time.process_time):
        """The time and the output of a whole command, whose model is loaded already."""
        from tokenwalk.engine.runner import handle
        from tokenwalk.tui.main import main

        handle.load_model = lambda *_: self._fresh().model
        with redirect_stdout(io.TextIOWrapper(io.BytesIO())) as output:
            seconds, status = timed(lambda: main(arguments), clock)
        assert status == 0
        return seconds, output.buffer.getvalue().decode().splitlines()

    def command(self, *arguments):
        """Its seconds, and the passes and tokens that the model computed."""
        passes, tokens = self.model.passes, self.model.tokens_computed
        seconds, _ = self._command(*arguments, clock=time.perf_counter)
        return seconds, (self.model.passes - passes, self.model.tokens_computed - tokens)

    def surprisal(self, path):
        seconds, lines = self._command("surprisal", path)
        return seconds, sum(float(row["logprob"]) for row in csv.DictReader(lines))

    def single(self, ids):
        """One pass of one token, and nothing else."""
        from tokenwalk.models.model import Query, Stop

        self._fresh().after(ids[:64])
        queries = [Query(tuple(ids[:end])) for end in range(65, 65 + 21)]
        return sorted(timed(lambda query=query: self.model.predict([query], Stop()))[0] for query in queries)[10], None


class Public:
    """This checkout or the last release, through `import tokenwalk`."""

    def __init__(self, name):
        import tokenwalk

        warnings.simplefilter("ignore")  # of walks that the length cuts off
        self.model = tokenwalk.load(name, threads=THREADS)
        self.model.next("Hello")
        self._back_end, self._in_model = self.model._handle.predictor.model, 0.0
        self._predict, self._back_end.predict = self._back_end.predict, self._timed_predict

    def _timed_predict(self, *arguments):
        seconds, predictions = timed(lambda: self._predict(*arguments))
        self._in_model += seconds
        return predictions

    def _measured(self, work):
        """Return the seconds of the work, its result, and how many of the seconds the model's passes took."""
        self._in_model = 0.0
        return *timed(work), self._in_model

    def suite(self, cases, settings):
        """Its result is the number of characters that were drawn."""
        seconds, run, in_model = self._measured(lambda: self.model.odds(cases=cases, **settings))
        outcomes = [outcome for case in run.results[0].cases for outcome in case.outcomes]
        return seconds, sum(len(outcome.text) * outcome.count for outcome in outcomes), in_model

    def job(self, name, arguments, keywords):
        self.model._handle.predictor.forget()
        self._back_end.forget()
        seconds, _, in_model = self._measured(lambda: getattr(self.model, name)(*arguments, **keywords))
        return seconds, in_model


class Llama:
    """The prompt is read once for all walks, which go in one batch and use llama.cpp's own sampler."""

    def __init__(self, path, flash, cache="unified", slots=1024, walks=WALKS):
        import llama_cpp as llama

        self.llama, self._quiet = llama, llama.llama_log_callback(lambda *_: None)
        llama.llama_log_set(self._quiet, None)
        llama.llama_backend_init()
        model = llama.llama_model_load_from_file(path.encode(), llama.llama_model_default_params())
        options = llama.llama_context_default_params()
        options.n_ctx, options.n_batch, options.n_ubatch, options.n_seq_max = int(slots), 512, 512, int(walks)
        options.n_threads = options.n_threads_batch = THREADS
        options.kv_unified, options.flash_attn_type = cache == "unified", int(flash == "flash")
        self.context = llama.llama_init_from_model(model, options)
        self.memory, self.batch = llama.llama_get_memory(self.context), llama.llama_batch_init(512, 0, WALKS)

    def _sampler(self, seed, settings):
        llama, stages = self.llama, []
        if settings:
            stages = [
                llama.llama_sampler_init_penalties(VOCABULARY, 1024, settings["repetition-penalty"], 0, 0),
                llama.llama_sampler_init_temp(settings["temperature"]),
                llama.llama_sampler_init_top_p(settings["top-p"], 1),
            ]
        chain = llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params())
        for stage in (*stages, llama.llama_sampler_init_dist(seed)):
            llama.llama_sampler_chain_add(chain, stage)
        return chain

    def _decode(self, rows):
        batch = self.batch
        batch.n_tokens = len(rows)
        for index, (token, position, sequence, wanted) in enumerate(rows):
            batch.token[index], batch.pos[index], batch.logits[index] = token, position, wanted
            batch.n_seq_id[index], batch.seq_id[index][0] = 1, sequence
        assert self.llama.llama_decode(self.context, batch) == 0

    def _read(self, ids, *, every=False):
        self.llama.llama_memory_clear(self.memory, False)
        self._decode([(token, at, 0, every or at == len(ids) - 1) for at, token in enumerate(ids)])

    def _draw(self, start, count, length, settings=None):
        samplers, sample = [self._sampler(seed, settings) for seed in range(count)], self.llama.llama_sampler_sample
        for sequence in range(1, count):
            self.llama.llama_memory_seq_cp(self.memory, 0, sequence, -1, -1)
        tokens = [sample(sampler, self.context, -1) for sampler in samplers]
        for at in range(start, start + length - 1):
            self._decode([(token, at, sequence, True) for sequence, token in enumerate(tokens)])
            tokens = [sample(sampler, self.context, row) for row, sampler in enumerate(samplers)]

    def first(self, ids):
        return timed(lambda: self._read(ids[:3]))

    def one(self, ids):
        self._read(ids[:64])
        return timed(lambda: self._draw(64, 1, WALK + 1))[0] / WALK, None

    def walks(self, ids, count, length, settings):
        return timed(lambda: self._read(ids) or self._draw(len(ids), count, length, settings))

    def score(self, ids):
        import numpy as np

        def work():
            self._read(ids[:511], every=True)
            rows = np.ctypeslib.as_array(self.llama.llama_get_logits(self.context), (511, VOCABULARY))
            pairs = zip(rows, ids[1:512], strict=True)
            return sum(
                float(row[token] - peak - np.log(np.exp(row - peak).sum()))
                for row, token in pairs
                for peak in [row.max()]
            )

        return timed(work)


class Transformers:
    def __init__(self, folder):
        import torch
        from transformers import AutoModelForCausalLM

        torch.set_num_threads(THREADS)
        self.torch, self.model = torch, AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def _generate(self, ids, length, **options):
        prompt = self.torch.tensor([ids])
        options |= {"min_new_tokens": length, "max_new_tokens": length, "pad_token_id": 50256}
        with self.torch.inference_mode():
            return self.model.generate(prompt, attention_mask=self.torch.ones_like(prompt), **options)[
                0, len(ids) :
            ].tolist()

    def first(self, ids):
        with self.torch.inference_mode():
            return timed(lambda: int(self.model(self.torch.tensor([ids[:3]])).logits[0, -1].argmax()))

    def walk(self, ids):
        return timed(lambda: self._generate(ids[:3], WALK, do_sample=True, top_k=0))

    def eight(self, ids):
        return timed(lambda: self._generate(ids[:256], LENGTH, do_sample=True, top_k=0, num_return_sequences=WALKS))

    def beam(self, ids):
        return timed(lambda: self._generate(ids[:256], LENGTH, do_sample=False, num_beams=BEAMS, length_penalty=0.0))

    def score(self, ids):
        def work():
            text = self.torch.tensor([ids[:512]])
            with self.torch.inference_mode():
                logits = self.model(text[:, :-1], use_cache=False).logits[0]
                return -float(self.torch.nn.functional.cross_entropy(logits, text[0, 1:], reduction="sum"))

        return timed(work)

    def sentences(self, texts):
        """In length-sorted batches of 32. The texts come as ids, and only their sum is asked for."""
        torch, texts = self.torch, sorted(texts, key=len)

        def logprob(batch):
            ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, batch)), batch_first=True, padding_value=-100)
            logits = self.model(ids[:, :-1].clamp(min=0), use_cache=False).logits
            return -float(
                torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="sum")
            )

        with torch.inference_mode():
            return timed(
                lambda: sum(logprob(texts[at : at + 32]) for at in range(0, len(texts), 32)), time.process_time
            )


if __name__ == "__main__":
    engines = {"tokenwalk": Tokenwalk, "public": Public, "llama": Llama, "transformers": Transformers}
    engine = engines[sys.argv[1]](*sys.argv[2:])
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(getattr(engine, name)(*arguments)), flush=True)
