"""Wide batches and threads change how fast walks come, never which."""

import threading

import numpy as np
import pytest

from tests.engine.test_walks import RECORDED, Zipf, walked
from tests.support.table_model import TableModel, vocabulary_of
from tests.support.tiny_models import tiny_gpt2
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Plan, draw_planned
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.model import Capabilities


class TwoThreads(TableModel):
    threads, walks = 2, TableModel.batch

    def forget(self):
        self.asked.clear()

    def focus(self):
        pass


@pytest.mark.parametrize(("form", "start", "checksum"), RECORDED)
def test_two_threads_draw_what_the_first_release_did(monkeypatch, form, start, checksum):
    monkeypatch.setattr("tokenwalk.engine.inference.predictor._WORTH_SHARING", 1)
    model = TwoThreads(vocabulary=vocabulary_of([b"%d " % token for token in range(9000)]))
    model.logits = Zipf(model.vocabulary).logits
    walks = walked(model, 8, 10, Sampler(seed=11).updated(form), (7, 8))
    assert (walks[0].tokens[:3], sum(sum(walk.tokens) for walk in walks)) == (start, checksum)


def test_an_error_on_another_core_reaches_the_caller():
    both = threading.Barrier(2, timeout=10)

    def work(item):
        if item < 2:
            both.wait()
        if threading.current_thread().name.startswith("sampler"):
            raise KeyError(item)

    with pytest.raises(KeyError):
        Predictor(TwoThreads()).across_cores(work, range(1000))


@pytest.mark.parametrize(("noise", "calls"), [(0, 1), (0.3, 0)])
def test_only_a_noisy_model_loses_its_caches_to_a_fresh_start(noise, calls):
    model = TwoThreads()
    model.can, predictor = Capabilities(noise=noise), Predictor(model)
    predictor.after((1, 2))
    predictor.start_afresh()
    assert len(model.asked) == calls and (predictor.cached((1, 2)) is None) == bool(noise)


def test_long_walks_go_to_a_server_together():
    model = TableModel(context=1000)
    model.can, model.room = Capabilities(costly=True), 60
    walked(model, 8, 40, Sampler())
    assert len(model.asked) == 40


def test_a_long_walk_repeats_to_the_last_bit_and_builds_nothing_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENWALK_CACHE_DIR", str(tmp_path / "cache"))
    name = tiny_gpt2(tmp_path / "tiny").name
    models = [load_model(Choice(name, threads=1)) for _ in range(2)]
    sampler = Sampler(seed=5).with_bias(models[0].vocabulary.end, -100)
    first, second = (walked(model, 1, 300, sampler, (1, 2, 3)) for model in models)
    assert first == second and len(first[0].tokens) == 300
    assert not list((tmp_path / "cache").rglob("int8*"))


def replies(model, prompts, count, length):
    plans = [Plan(Text(prompt, len(prompt)), Sampler(seed=1), length) for prompt in prompts]
    walks = [plan.walk(stream) for plan in plans for stream in range(count)]
    list(draw_planned(Predictor(model), walks))
    return [walk.tokens for walk in walks]


def test_a_prompt_is_read_once_and_in_the_pass_of_the_walks_before_it():
    prompts, model = [(256, case) for case in range(6)], TwoThreads(ending=True)
    assert replies(model, prompts, 5, 9) == replies(TableModel(ending=True), prompts, 5, 9)
    calls = [[query.ids for query in queries] for queries in model.asked]
    assert [ids for call in calls for ids in call if ids in prompts] == prompts
    assert all(len(call) > 1 for call in calls if set(call) & set(prompts))


def test_more_walks_go_together_where_they_share_their_rows():
    model = TwoThreads()
    model.logits = lambda ids: 50 * np.eye(len(model.vocabulary), dtype=np.float32)[0]
    replies(model, [(256, case) for case in range(18)], 4, 5)
    assert [len(queries) for queries in model.asked] == [2] * 5 + [8] * 10


def test_walks_step_aside_when_they_share_less_than_those_before():
    model, varied = TwoThreads(), TableModel()
    model.logits = lambda ids: varied.logits(ids) if ids[1] else 50 * np.eye(len(model.vocabulary), dtype=np.float32)[0]
    assert replies(model, [(256, 0), (256, 1)], 40, 6)[40:] == replies(varied, [(256, 1)], 40, 6)
    assert max(map(len, model.asked)) == model.batch


def test_long_prompts_count_against_the_room_but_a_shared_opening_does_not():
    apart, alike = TwoThreads(), TwoThreads()
    apart.room = alike.room = 100
    replies(apart, [(case,) * 40 for case in range(8)], 1, 5)
    replies(alike, [(9,) * 39 + (case,) for case in range(8)], 1, 5)
    assert (max(map(len, apart.asked)), max(map(len, alike.asked))) == (3, 8)
