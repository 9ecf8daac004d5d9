"""Scoring search on questions with known answers."""

import json
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, pstdev

from klodmem._errors import UsageError
from klodmem._files import decode
from klodmem._notices import Notice
from klodmem._search.engine import KEYWORD_ONLY, Choice, Engine
from klodmem._search.request import Caller, parse_request
from klodmem._search.results import HistoryHit, Hit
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
    gold: tuple[str, ...]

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
                table = json.loads(line)
                query, gold = table["query"], table["gold"]
                if not (query.strip() and isinstance(gold, list) and gold and all(map(str.strip, gold))):
                    raise ValueError
            except (ValueError, KeyError, TypeError, AttributeError):
                expected = '{"query": "…", "kind": "…", "gold": ["slug/session.jsonl:LINE"]}'
                raise UsageError(f"{path}, line {number}: expected {expected}.") from None
            questions.append(Question(query, str(table.get("kind", "question")), tuple(gold)))
    if not questions:
        raise UsageError(f"{path} holds no questions.")
    return questions


def _place(hit: Hit, root: str) -> str:
    path = f"{hit.session.transcript.path}:{hit.line}" if isinstance(hit, HistoryHit) else hit.note.path
    return path.removeprefix(root + os.sep).replace(os.sep, "/")


def ask(engine: Engine, question: Question, choice: Choice) -> Outcome:
    """Through the path that the tools take, with no current project to favour."""
    request = parse_request({"query": question.query, "limit": CUTOFFS[-1]}, "memory")
    started = time.perf_counter()
    results = engine.search(["memory" if question.gold[0].endswith(".md") else "history"], request, Caller(), choice)
    seconds = time.perf_counter() - started
    places = tuple(_place(hit, engine.places.projects) for hit in results.hits)
    rank = next((rank for rank, place in enumerate(places, 1) if place in question.gold), 0)
    return Outcome(question, rank, seconds, places, results.notices)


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
    """All questions, each half, and each kind."""
    named: dict[str, list[Outcome]] = {"all": list(outcomes)}
    namers: tuple[Callable[[Question], str], ...] = (lambda q: f"{q.half} half", lambda q: q.kind)
    for name_of in namers:
        for outcome in sorted(outcomes, key=lambda outcome: name_of(outcome.question)):
            named.setdefault(name_of(outcome.question), []).append(outcome)
    return named
