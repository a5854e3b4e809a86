"""The plan for llama.cpp's cache, on a memory whose logits are the very text that a sequence holds."""

import random

import pytest

from tokenwalk.models.gguf.sequences import LONGEST_PASS, Full, Sequences
from tokenwalk.models.model import Query, Stopped

PROMPT = tuple(range(100))


class Texts:
    def __init__(self, *, rewinds=True, window=0, sequences=128, cells=4096):
        self.rewinds, self.window, self.sequences, self.cells = rewinds, window, sequences, cells
        self.held = [[] for _ in range(sequences)]  # each cell is a list of its token, so that copies share it
        self.first = [0] * sequences  # a window has forgotten what lies before
        self.passes, self.stop_after = [], None

    def earliest(self, sequence):
        return self.first[sequence] and self.first[sequence] + self.window

    def copy(self, source, target):
        assert not self.held[target]
        self.held[target], self.first[target] = list(self.held[source]), self.first[source]

    def cut(self, sequence, length):
        assert not length or (self.rewinds and length >= self.earliest(sequence))
        del self.held[sequence][length:]
        self.first[sequence] *= bool(length)

    def decode(self, rows):
        assert 0 < len(rows) <= LONGEST_PASS
        if len({id(cell) for held in self.held for cell in held}) + len(rows) > self.cells:
            raise Full
        answers = []
        for index, (token, position, sequence, wanted) in enumerate(rows):
            if index == self.stop_after:
                raise Stopped
            held = self.held[sequence]
            assert position == len(held)
            held.append([token])
            if self.window:
                self.first[sequence] = max(self.first[sequence], position - 2 * self.window)
            if wanted:
                answers.append(tuple(token for (token,) in held))
        self.passes.append(len(rows))
        return answers


def expected(queries):
    return [each.ids[: len(each.ids) - back] for each in queries for back in reversed(range(each.rows))]


def passes_for(sequences, *texts):
    sequences.memory.passes.clear()
    assert sequences.answer([Query(text) for text in texts]) == list(texts)
    return sequences.memory.passes


@pytest.mark.parametrize("kind", [{}, {"rewinds": False}, {"window": 4}], ids=["attention", "recurrent", "window"])
@pytest.mark.parametrize(("count", "cells"), [(6, 620), (32, 4096)])
def test_every_answer_is_for_its_own_text_whatever_is_evicted_or_stopped(kind, count, cells):
    chance, memory, texts = random.Random(0), Texts(**kind, sequences=count, cells=cells), [(0,)]
    sequences = Sequences(memory)
    for _ in range(150):
        queries = []
        for _ in range(chance.choice([1, 1, 3, 12])):
            text = chance.choice(texts[-20:])
            start = text if chance.random() < 0.6 else text[: chance.randrange(len(text) + 1)]
            texts.append((*start, *chance.choices(range(3), k=chance.choice([1, 1, 2, 30, 300])))[:600])
            queries.append(Query(texts[-1], min(len(texts[-1]), chance.choice([1, 1, 1, 5, 270]))))
            if chance.random() < 0.3:  # another phrase after the same prompt
                fork = len(texts[-1]) - chance.randrange(queries[-1].rows)
                ids = (*texts[-1][:fork], *chance.choices(range(3), k=chance.randrange(3)))
                queries.append(Query(ids, queries[-1].rows + len(ids) - len(texts[-1])))
        memory.stop_after = chance.choice([None] * 6 + [0, 2])
        try:
            assert sequences.answer(queries) == expected(queries)
        except Stopped:
            assert memory.stop_after is not None


@pytest.mark.parametrize("rewinds", [True, False])
def test_siblings_share_a_pass_and_their_prompt(rewinds):
    sequences = Sequences(Texts(rewinds=rewinds))
    assert sum(passes_for(sequences, *((*PROMPT, token) for token in range(40)))) == 140
    assert passes_for(sequences, *((*PROMPT, token, 7) for token in range(40))) == [40]
    assert passes_for(sequences, (*PROMPT, 99)) == [1]


def test_phrases_after_a_short_prompt_compute_it_and_its_last_row_once():
    sequences, prompt = Sequences(memory := Texts()), PROMPT[:10]
    queries = [Query((*prompt, *phrase), len(phrase) + 1) for phrase in [(), (), (1,), (1, 2), (), (3, 4), (5,)]]
    assert sequences.answer(queries) == expected(queries)
    assert sum(memory.passes) == 10 + 5


def test_going_back_computes_one_token_and_keeps_the_branch_that_was_left():
    sequences = Sequences(Texts())
    passes_for(sequences, PROMPT)
    assert passes_for(sequences, PROMPT[:50]) == [1]
    assert passes_for(sequences, (*PROMPT[:30], 7)) == [1]
    assert passes_for(sequences, (*PROMPT, 7)) == [1]


def test_a_thousand_siblings_elsewhere_do_not_evict_a_long_branch():
    sequences = Sequences(Texts())
    passes_for(sequences, PROMPT)
    for token in range(1000):
        passes_for(sequences, (5, token))
    assert passes_for(sequences, (*PROMPT, 7)) == [1]


def test_a_recurrent_model_goes_back_to_the_nearest_state():
    sequences, text = Sequences(Texts(rewinds=False)), tuple(range(600))
    passes_for(sequences, text)
    assert passes_for(sequences, text[:520]) == [520 - 2 * LONGEST_PASS]


def test_a_stopped_pass_keeps_what_was_cached():
    sequences = Sequences(memory := Texts())
    passes_for(sequences, PROMPT)
    memory.stop_after = 1
    with pytest.raises(Stopped):
        sequences.answer([Query((*PROMPT, 1, 2, 3))])
    memory.stop_after = None
    assert passes_for(sequences, (*PROMPT, 4)) == [1]
