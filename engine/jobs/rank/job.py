"""`rank`: phrases as continuations of a prompt, or the choices of many cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.scoring import score_phrases
from tokenwalk.engine.inputs.values import naming
from tokenwalk.engine.jobs.rank.result import Answered, Phrase, Question, Ranking, answered, best_first, question_of
from tokenwalk.engine.options.cases import CasesOptions
from tokenwalk.engine.options.prompt import KeepOption, text_argument
from tokenwalk.engine.results.result import made_by, scored
from tokenwalk.engine.runner.batches import Batch, chunks, run_batches
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.text.spacing import spaced
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Ids

_CASES_AT_ONCE = 16


@dataclass(frozen=True)
class RankJob(Job[Ranking], CasesOptions, KeepOption):
    """Rank phrases as continuations of a prompt.

    With `cases`, each has `choices` and an `answer`, and the result gives the accuracy.
    """

    prompt: str | None = text_argument("PROMPT")
    phrases: Sequence[str] = option((), "each gets the leading space that it needs", placeholder="PHRASE")

    def run(self, handle: Handle) -> Run[Ranking]:
        prompt, phrases = self.prompt, list(self.phrases)
        if prompt is not None and self.has_other_prompt:
            phrases.insert(0, prompt)
            prompt = None
        if self.cases is not None:
            return (yield from self._run_cases(handle, prompt, phrases))
        if not phrases or "" in phrases:
            raise InputError("a PHRASE cannot be empty" if phrases else "rank needs a PROMPT and at least one PHRASE")
        question = Question(self.case_of(prompt, handle.warn), phrases, 0)
        with handle.running(keep=self.keep) as predictor:
            ids, texts = self._joined(predictor, question)
            yield Progress("Scoring")
            (found,) = self._phrases(predictor, [(ids, list(dict.fromkeys(texts)))])
        return Ranking(**made_by(predictor), results=best_first(found))

    def _run_cases(self, handle: Handle, template: str | None, shared: list[str]) -> Run[Ranking]:
        suite, questions = self.suite(handle.warn), []
        for entry, case in zip(suite.entries, self.cases_of(suite, template, 0, handle.warn), strict=True):
            with naming(entry.origin):
                questions.append(question_of(case, entry.cells, shared))
        cases, model = list[Answered](), {}

        def work(predictor: Predictor, _: object) -> Iterator[Progress]:
            model.update(made_by(predictor))
            for question in questions:  # a case that the model cannot take is named before any work
                self._joined(predictor, question)
            for some in chunks(questions, _CASES_AT_ONCE):
                yield Progress("Scoring", len(cases), len(questions))
                cases.extend(map(answered, some, self._phrases(predictor, [self._joined(predictor, q) for q in some])))

        yield from run_batches([Batch(handle, questions)], work, keep=self.keep)
        plain, normed = [case.correct for case in cases], [case.correct_norm for case in cases]
        accuracy, accuracy_norm = (None if None in each else each.count(True) / len(each) for each in (plain, normed))
        return Ranking(**model, accuracy=accuracy, accuracy_norm=accuracy_norm, cases=tuple(cases))

    def _joined(self, predictor: Predictor, question: Question) -> tuple[Ids, list[str]]:
        """The question's prompt, and its choices as they follow that. The harness puts a space before every choice."""
        with naming(question.case.origin):
            start = question.case.start(predictor.vocabulary)
            predictor.window(ids := tuple(start.text.ids))
        if self.verbatim:
            return ids, question.choices
        return spaced(predictor.vocabulary, ids, question.choices, always=self.cases is not None and not start.is_chat)

    def _phrases(self, predictor: Predictor, questions: list[tuple[Ids, list[str]]]) -> Iterator[list[Phrase]]:
        for found in score_phrases(predictor, questions, special=self.special):
            yield [
                Phrase(text=text, token_ids=ids, **scored(logprob), share=share) for text, ids, logprob, share in found
            ]


JOB = RankJob
