"""Scoring search on questions with known answers."""

import json
import os
import time
from collections.abc import Sequence
from math import sqrt
from statistics import fmean, pstdev
from typing import NamedTuple

from klodmem._agents import CLAUDE
from klodmem._answers.engine import KEYWORD_ONLY, Choice, Engine
from klodmem._answers.results import HistoryHit, Hit
from klodmem._disk.files import decode
from klodmem._errors import UsageError
from klodmem._model import Caller, Corpus, Notice
from klodmem._search.request import parse_request
from klodmem._text.keys import key

CUTOFFS = (1, 5, 10)  # the k of each hit@k
MODES = {
    "keyword": KEYWORD_ONLY,
    "vector": Choice(keyword=False, rerank=False),
    "fused": Choice(rerank=False),
    "reranked": Choice(),
}

_FOUND_WITHIN = 5  # hits; a question whose answer comes later counts as missed
_Z = 1.96  # standard errors on each side of a 95% interval
_EXAMPLE = '{"query": "…", "also": ["…"], "kind": "…", "gold": ["slug/session.jsonl:LINE"]}'


class Question(NamedTuple):
    """One line of a file of questions. A *place* is a path under `projects/`, with a line."""

    query: str
    kind: str
    gold: tuple[str, ...]  # the places of the answer; empty if there is none
    also: tuple[str, ...] = ()
    corpus: Corpus = "history"
    tells: tuple[str, ...] = ()  # the starts of the words that a reply must have to tell the answer
    stale: tuple[str, ...] = ()  # the places of an earlier answer that was changed

    @property
    def half(self) -> str:
        """Return its half of the set. Tuning on one half leaves the other as a fair test."""
        return "held-out" if key(self.query) % 2 else "tuning"


class Trial(NamedTuple):
    """What came of asking one question."""

    question: Question
    rank: int  # of the first gold place, from 1; 0 if it is not among the first ten
    seconds: float
    places: tuple[str, ...]
    notices: tuple[Notice, ...]
    is_doubted: bool  # whether the reply was empty, or called itself weak

    @property
    def is_found(self) -> bool:
        """Tell whether the answer is among the first five hits."""
        return 0 < self.rank <= _FOUND_WITHIN


class Estimate(NamedTuple):
    """A measured value, and its 95% interval."""

    value: float
    low: float
    high: float


def load_questions(path: str) -> list[Question]:
    """Read a file that has one question on each line, as JSON."""
    try:
        with open(path, "rb") as file:
            lines = decode(file.read()).split("\n")
    except OSError as error:
        raise UsageError(f"Cannot read {path} ({error.strerror}).") from error

    questions = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            questions.append(_parse_question(line))
        except ValueError:
            raise UsageError(f"{path}, line {number}: expected {_EXAMPLE}.") from None
    if not questions:
        raise UsageError(f"{path} holds no questions.")
    return questions


def _parse_question(line: str) -> Question:
    """Parse one line. Raises `ValueError` if it is no question."""
    fields = json.loads(line)
    if not isinstance(fields, dict):
        raise ValueError("not an object")
    (query,) = _texts([fields.get("query")])
    gold = _texts(fields.get("gold"))
    also = fields.get("also") or []
    if isinstance(also, str):
        also = [also]

    is_about_notes = gold[0].endswith(".md") if gold else fields.get("corpus") == "memory"
    return Question(
        query=query,
        kind=str(fields.get("kind", "question")),
        gold=gold,
        also=_texts(also),
        corpus="memory" if is_about_notes else "history",
        tells=_texts(fields.get("tells") or []),
        stale=_texts(fields.get("stale") or []),
    )


def _texts(value: object) -> tuple[str, ...]:
    """Return a list of texts that are not blank. Raises `ValueError` for anything else."""
    if not isinstance(value, list):
        raise ValueError("not a list")
    if not all(isinstance(item, str) and item.strip() for item in value):
        raise ValueError("not a list of texts")
    return tuple(value)


def ask(engine: Engine, question: Question, choice: Choice, *, reworded: bool = False) -> Trial:
    """Search as the tools do, but with no current project to favour."""
    also = list(question.also) if reworded else None
    given = {"query": question.query, "also": also, "limit": CUTOFFS[-1]}
    request = parse_request(given, question.corpus)
    started = time.perf_counter()
    results = engine.search([question.corpus], request, Caller(), choice)
    seconds = time.perf_counter() - started

    root, _ = CLAUDE.locations(engine.places)["projects"]
    places = tuple(_place_of(hit, root) for hit in results.hits)
    gold_ranks = [rank for rank, place in enumerate(places, 1) if place in question.gold]
    return Trial(
        question=question,
        rank=min(gold_ranks, default=0),
        seconds=seconds,
        places=places,
        notices=results.notices,
        is_doubted=results.is_weak or not places,
    )


def _place_of(hit: Hit, root: str) -> str:
    """Return where a hit is, written as a question's gold places are."""
    if isinstance(hit, HistoryHit):
        path = f"{hit.session.transcript.path}:{hit.line}"
    else:
        path = hit.note.path
    return path.removeprefix(root + os.sep).replace(os.sep, "/")


def doubts(trials: Sequence[Trial]) -> dict[str, float | None]:
    """Return the share of weak or empty replies: with no answer to find, and with it found."""
    groups = {
        "no_answer": [trial for trial in trials if not trial.question.gold],
        "right_answer": [trial for trial in trials if trial.is_found],
    }
    shares: dict[str, float | None] = {}
    for name, group in groups.items():
        shares[name] = fmean(trial.is_doubted for trial in group) if group else None
    return shares


def hit_rate(trials: Sequence[Trial], cutoff: int) -> Estimate:
    """Return the share of answers among the first `cutoff` hits, with Wilson's interval."""
    n = len(trials)
    share = sum(0 < trial.rank <= cutoff for trial in trials) / n
    shrinkage = 1 + _Z**2 / n
    middle = (share + _Z**2 / (2 * n)) / shrinkage
    margin = _Z * sqrt(share * (1 - share) / n + _Z**2 / (4 * n * n)) / shrinkage
    return Estimate(share, max(middle - margin, 0), min(middle + margin, 1))


def reciprocal_rank(trials: Sequence[Trial]) -> Estimate:
    """Return the mean reciprocal rank: 1 for a right first hit, 1/2 for a second, and so on."""
    values = [1 / trial.rank if trial.rank else 0 for trial in trials]
    mean = fmean(values)
    margin = _Z * pstdev(values) / sqrt(len(values))
    return Estimate(mean, max(mean - margin, 0), min(mean + margin, 1))


def latency(trials: Sequence[Trial], share: float) -> float:
    """Return the milliseconds within which this share of the searches was answered."""
    seconds = sorted(trial.seconds for trial in trials)
    index = min(int(share * len(seconds)), len(seconds) - 1)
    return 1000 * seconds[index]


def groups(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    """Group the trials of questions that have an answer: all, each half, and each kind."""
    answered = [trial for trial in trials if trial.question.gold]
    if not answered:
        return {}
    grouped = {"all": answered}
    for trial in sorted(answered, key=lambda trial: trial.question.half):
        grouped.setdefault(f"{trial.question.half} half", []).append(trial)
    for trial in sorted(answered, key=lambda trial: trial.question.kind):
        grouped.setdefault(trial.question.kind, []).append(trial)
    return grouped
