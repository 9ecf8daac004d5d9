"""`klodmem eval`."""

from argparse import Namespace
from dataclasses import asdict

from klodmem._cli.command import JSON, Command, Flag
from klodmem._cli.context import open_engine, open_terminal
from klodmem._cli.finding import KEYWORD_ONLY_FLAG
from klodmem._cli.terminal import Terminal
from klodmem._cli.upkeep import run_stages
from klodmem._errors import StorageError
from klodmem._notices import Topic
from klodmem._search.engine import KEYWORD_ONLY
from klodmem._search.evaluate import (
    CUTOFFS,
    MODES,
    Estimate,
    Outcome,
    ask,
    groups,
    hit_rate,
    latency,
    load_questions,
    reciprocal_rank,
)


def _estimates(outcomes: list[Outcome]) -> dict[str, Estimate]:
    return {**{f"hit@{k}": hit_rate(outcomes, k) for k in CUTOFFS}, "mrr": reciprocal_rank(outcomes)}


def evaluate(options: Namespace) -> int:
    questions, engine = load_questions(options.questions), open_engine(wait=60)
    terminal, settings = open_terminal(engine), engine.policy.settings
    engine.index.sync()
    modes = {"keyword": KEYWORD_ONLY}
    if not options.keyword_only and (settings.embedders or settings.reranker):
        if failures := run_stages(engine, prepare=False):
            raise StorageError(" ".join(failures))
        names = ["vector", "fused"] * bool(settings.embedders) + ["reranked"] * bool(settings.reranker)
        modes |= {name: MODES[name] for name in names}
    runs = {name: [ask(engine, question, choice) for question in questions] for name, choice in modes.items()}
    skips = sorted(
        {n.text for outcomes in runs.values() for o in outcomes for n in o.notices if n.topic is Topic.STAGE_SKIPPED}
    )
    misses = [o for o in list(runs.values())[-1] if not 0 < o.rank <= 5] if options.misses else []
    if options.json:
        scores = {
            mode: {
                group: {"n": len(some), **{name: asdict(e) for name, e in _estimates(some).items()}}
                | {"p50_ms": latency(some, 0.5), "p95_ms": latency(some, 0.95)}
                for group, some in groups(outcomes).items()
            }
            for mode, outcomes in runs.items()
        }
        missed = [{**asdict(o.question), "rank": o.rank or None, "found": o.places[:5]} for o in misses]
        terminal.json({"scores": scores, "misses": missed, "notices": skips})
    else:
        _print(terminal, runs, misses, skips)
    return 0


def _print(terminal: Terminal, runs: dict[str, list[Outcome]], misses: list[Outcome], skips: list[str]) -> None:
    rows: list[list[object]] = [["Search", "Questions", "n", *(f"hit@{k}" for k in CUTOFFS), "MRR", "p50 ms", "p95 ms"]]
    for mode, outcomes in runs.items():
        for group, some in groups(outcomes).items():
            figures = [f"{e.value:.2f} ({e.low:.2f}–{e.high:.2f})" for e in _estimates(some).values()]
            rows.append([mode, group, len(some), *figures, round(latency(some, 0.5)), round(latency(some, 0.95))])
    terminal.table(rows, left=2)
    terminal.say("In brackets: the 95% interval.")
    for notice in skips:
        terminal.print(terminal.notice(notice))
    for outcome in misses:
        place = f"rank {outcome.rank}" if outcome.rank else "not in the first 10"
        terminal.say(f"Missed ({outcome.question.kind}, {place}): {' '.join(outcome.question.query.split())}")
        terminal.say(f"wanted {outcome.question.gold[0]}", 2)
        terminal.say(f"got    {outcome.places[0] if outcome.places else 'nothing'}", 2)


_FLAGS = (Flag("misses", "list the questions with no answer in the first five"), KEYWORD_ONLY_FLAG, JSON)
COMMANDS = (
    Command("eval", evaluate, "score search on questions with known answers", "questions.jsonl", "QUESTIONS", _FLAGS),
)
