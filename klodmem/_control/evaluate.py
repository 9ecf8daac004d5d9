"""Scoring search on questions with known answers."""

import json
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, pstdev
from typing import Any

from klodmem._agents import CLAUDE
from klodmem._answers.engine import KEYWORD_ONLY, Choice, Engine
from klodmem._answers.results import HistoryHit, Hit
from klodmem._disk.files import decode
from klodmem._errors import UsageError
from klodmem._model import Caller, Corpus, Notice
from klodmem._search.request import parse_request
from klodmem._text.keys import key

CUTOFFS = (1, 5, 10)
MODES = {
    "keyword": KEYWORD_ONLY,
    "vector": Choice(keyword=False, rerank=False),
    "fused": Choice(rerank=False),
    "reranked": Choice(),
}
_Z = 1.96


@dataclass(frozen=True, slots=True)
class Question:
    query: str
    kind: str
    gold: tuple[str, ...]  # empty for a question that has no answer
    also: tuple[str, ...] = ()
    corpus: Corpus = "history"
    tells: tuple[
        str, ...
    ] = ()  # the starts of the words that a reply must hold to have told the answer

    @property
    def half(self) -> str:
        """Parameters are chosen on one half, so that the other shows what to expect of new questions."""
        return "held-out" if key(self.query) & 1 else "tuning"


@dataclass(frozen=True, slots=True)
class Outcome:
    question: Question
    rank: int  # of the first gold place; 0 if it is not among the first ten
    seconds: float
    places: tuple[str, ...]
    notices: tuple[Notice, ...]
    is_doubted: bool  # whether the reply was empty, or called itself weak


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float  # the 95% interval
    high: float


def load_questions(path: str) -> list[Question]:
    try:
        with open(path, "rb") as file:
            lines = decode(file.read()).split("\n")
    except OSError as error:
        raise UsageError(f"Cannot read {path} ({error.strerror}).") from error
    questions = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                questions.append(_question(json.loads(line)))
            except (ValueError, KeyError, TypeError, AttributeError):
                expected = '{"query": "…", "also": ["…"], "kind": "…", "gold": ["slug/session.jsonl:LINE"]}'
                raise UsageError(f"{path}, line {number}: expected {expected}.") from None
    if not questions:
        raise UsageError(f"{path} holds no questions.")
    return questions


def _question(table: dict[str, Any]) -> Question:
    query, gold, also = table["query"], table["gold"], table.get("also") or []
    also = [also] if isinstance(also, str) else also
    if not (query.strip() and isinstance(gold, list) and all(map(str.strip, [*gold, *also]))):
        raise ValueError
    is_about_notes = gold[0].endswith(".md") if gold else table.get("corpus") == "memory"
    kind = str(table.get("kind", "question"))
    corpus: Corpus = "memory" if is_about_notes else "history"
    return Question(query, kind, tuple(gold), tuple(also), corpus, tuple(table.get("tells", ())))


def _place(hit: Hit, root: str) -> str:
    path = (
        f"{hit.session.transcript.path}:{hit.line}"
        if isinstance(hit, HistoryHit)
        else hit.note.path
    )
    return path.removeprefix(root + os.sep).replace(os.sep, "/")


def ask(engine: Engine, question: Question, choice: Choice, *, reworded: bool = False) -> Outcome:
    """Through the path that the tools take, with no current project to favour."""
    given = {
        "query": question.query,
        "also": list(question.also) if reworded else None,
        "limit": CUTOFFS[-1],
    }
    request = parse_request(given, question.corpus)
    started = time.perf_counter()
    results = engine.search([question.corpus], request, Caller(), choice)
    seconds = time.perf_counter() - started
    root, _ = CLAUDE.locations(engine.places)["projects"]
    places = tuple(_place(hit, root) for hit in results.hits)
    rank = next((rank for rank, place in enumerate(places, 1) if place in question.gold), 0)
    return Outcome(question, rank, seconds, places, results.notices, results.is_weak or not places)


def doubts(outcomes: Sequence[Outcome]) -> dict[str, float | None]:
    """How often replies were doubted: rightly, where there is no answer, and wrongly, where they held it."""
    groups = {
        "no_answer": [outcome for outcome in outcomes if not outcome.question.gold],
        "right_answer": [outcome for outcome in outcomes if 0 < outcome.rank <= 5],
    }
    return {
        name: fmean(outcome.is_doubted for outcome in some) if some else None
        for name, some in groups.items()
    }


def hit_rate(outcomes: Sequence[Outcome], cutoff: int) -> Estimate:
    """With Wilson's interval."""
    n = len(outcomes)
    share = sum(0 < outcome.rank <= cutoff for outcome in outcomes) / n
    middle = (share + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    margin = _Z * sqrt(share * (1 - share) / n + _Z**2 / (4 * n * n)) / (1 + _Z**2 / n)
    return Estimate(share, max(middle - margin, 0), min(middle + margin, 1))


def reciprocal_rank(outcomes: Sequence[Outcome]) -> Estimate:
    values = [1 / outcome.rank if outcome.rank else 0 for outcome in outcomes]
    mean, margin = fmean(values), _Z * pstdev(values) / sqrt(len(values))
    return Estimate(mean, max(mean - margin, 0), min(mean + margin, 1))


def latency(outcomes: Sequence[Outcome], share: float) -> float:
    """A percentile, in milliseconds."""
    seconds = sorted(outcome.seconds for outcome in outcomes)
    return 1000 * seconds[min(int(share * len(seconds)), len(seconds) - 1)]


def groups(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    """The questions that have an answer: all, each half, and each kind."""
    outcomes = [outcome for outcome in outcomes if outcome.question.gold]
    named = {"all": outcomes} if outcomes else {}
    namers: tuple[Callable[[Question], str], ...] = (lambda q: f"{q.half} half", lambda q: q.kind)
    for name_of in namers:
        for outcome in sorted(outcomes, key=lambda outcome: name_of(outcome.question)):
            named.setdefault(name_of(outcome.question), []).append(outcome)
    return named
