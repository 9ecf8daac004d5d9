"""`klodmem eval`."""

from dataclasses import asdict

from klodmem._answers.engine import Choice, Engine
from klodmem._control.evaluate import (
    CUTOFFS,
    MODES,
    Estimate,
    Outcome,
    ask,
    doubts,
    groups,
    hit_rate,
    latency,
    load_questions,
    reciprocal_rank,
)
from klodmem._errors import StorageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import open_engine, open_terminal
from klodmem._front.cli.terminal import Terminal
from klodmem._front.cli.upkeep import run_stages
from klodmem._model import Topic


def _estimates(outcomes: list[Outcome]) -> dict[str, Estimate]:
    return {
        **{f"hit@{k}": hit_rate(outcomes, k) for k in CUTOFFS},
        "mrr": reciprocal_rank(outcomes),
    }


def evaluate(options: Options) -> int:
    questions, engine = load_questions(options.questions), open_engine(wait=60)
    terminal = open_terminal(engine)
    engine.index.sync()
    runs = {}
    for name, choice in _modes(engine, keyword_only=options.keyword_only).items():
        runs[name] = [ask(engine, question, choice) for question in questions]
        if any(question.also for question in questions):
            runs[f"{name}+also"] = [
                ask(engine, question, choice, reworded=True) for question in questions
            ]
    skips = _skipped_stages(runs)
    last = list(runs.values())[-1] if options.misses else []
    misses = [outcome for outcome in last if outcome.question.gold and not 0 < outcome.rank <= 5]
    if options.json:
        terminal.json({**_data(runs, misses), "notices": skips})
    else:
        _print(terminal, runs, misses, skips)
    return 0


def _skipped_stages(runs: dict[str, list[Outcome]]) -> list[str]:
    notices = {
        notice for outcomes in runs.values() for outcome in outcomes for notice in outcome.notices
    }
    return sorted(notice.text for notice in notices if notice.topic is Topic.STAGE_SKIPPED)


def _modes(engine: Engine, *, keyword_only: bool) -> dict[str, Choice]:
    settings, names = engine.policy.settings, ["keyword"]
    if not keyword_only and (settings.embedders or settings.reranker):
        if failures := run_stages(engine, prepare=False):
            raise StorageError(" ".join(failures))
        names += ["vector", "fused"] if settings.embedders else []
        names += ["reranked"] if settings.reranker else []
    return {name: MODES[name] for name in names}


def _data(runs: dict[str, list[Outcome]], misses: list[Outcome]) -> dict[str, object]:
    def scores(some: list[Outcome]) -> dict[str, object]:
        estimates = {name: asdict(estimate) for name, estimate in _estimates(some).items()}
        return {
            "n": len(some),
            **estimates,
            "p50_ms": latency(some, 0.5),
            "p95_ms": latency(some, 0.95),
        }

    return {
        "scores": {
            mode: {name: scores(some) for name, some in groups(run).items()}
            for mode, run in runs.items()
        },
        "weak": {mode: doubts(run) for mode, run in runs.items()},
        "misses": [
            {**asdict(o.question), "rank": o.rank or None, "found": o.places[:5]} for o in misses
        ],
    }


def _print(
    terminal: Terminal, runs: dict[str, list[Outcome]], misses: list[Outcome], skips: list[str]
) -> None:
    rows: list[list[object]] = [
        ["Search", "Questions", "n", *(f"hit@{k}" for k in CUTOFFS), "MRR", "p50 ms", "p95 ms"]
    ]
    for mode, outcomes in runs.items():
        for group, some in groups(outcomes).items():
            figures = [
                f"{e.value:.2f} ({e.low:.2f}–{e.high:.2f})" for e in _estimates(some).values()
            ]
            rows.append(
                [
                    mode,
                    group,
                    len(some),
                    *figures,
                    round(latency(some, 0.5)),
                    round(latency(some, 0.95)),
                ]
            )
    terminal.table(rows, left=2)
    terminal.say("In brackets: the 95% interval.")
    for mode, outcomes in runs.items():
        for name, share in doubts(outcomes).items():
            if share is not None:
                terminal.say(
                    f"{mode}: {share:.2f} of the replies with {name.replace('_', ' ')} were weak or empty."
                )
    for notice in skips:
        terminal.print(terminal.notice(notice))
    for outcome in misses:
        place = f"rank {outcome.rank}" if outcome.rank else "not in the first 10"
        terminal.say(
            f"Missed ({outcome.question.kind}, {place}): {' '.join(outcome.question.query.split())}"
        )
        terminal.say(f"wanted {outcome.question.gold[0]}", 2)
        terminal.say(f"got    {outcome.places[0] if outcome.places else 'nothing'}", 2)
