"""`klodmem eval`: scoring search on the user's own questions."""

from klodmem._answers.engine import Choice, Engine
from klodmem._control.evaluate import (
    CUTOFFS,
    MODES,
    Estimate,
    Trial,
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

_Runs = dict[str, list[Trial]]  # by the name of the way of searching, such as "keyword+also"


def evaluate(options: Options) -> int:
    """Ask each question in each way that the settings allow, and print the scores."""
    questions = load_questions(options.questions)
    engine = open_engine(wait=60)
    terminal = open_terminal(engine)
    engine.index.sync()

    runs: _Runs = {}
    for name, choice in _modes(engine, keyword_only=options.keyword_only).items():
        runs[name] = [ask(engine, question, choice) for question in questions]
        if any(question.also for question in questions):
            runs[f"{name}+also"] = [ask(engine, each, choice, reworded=True) for each in questions]

    misses = []
    if options.misses:
        fullest_run = list(runs.values())[-1]
        misses = [trial for trial in fullest_run if trial.question.gold and not trial.is_found]
    notices = _skipped_stages(runs)
    if options.json:
        terminal.json(_as_json(runs, misses, notices))
        return 0
    _print_scores(terminal, runs)
    for notice in notices:
        terminal.print(terminal.notice(notice))
    for trial in misses:
        _print_miss(terminal, trial)
    return 0


def _modes(engine: Engine, *, keyword_only: bool) -> dict[str, Choice]:
    """Return the ways of searching to compare. Any stages first catch up with the index."""
    settings = engine.policy.settings
    names = ["keyword"]
    if not keyword_only and (settings.embedders or settings.reranker):
        failures = run_stages(engine, prepare=False)
        if failures:
            raise StorageError(" ".join(failures))
        if settings.embedders:
            names += ["vector", "fused"]
        if settings.reranker:
            names.append("reranked")
    return {name: MODES[name] for name in names}


def _skipped_stages(runs: _Runs) -> list[str]:
    """Return the distinct notices of stages that failed, which make the scores too low."""
    texts: set[str] = set()
    for trials in runs.values():
        for trial in trials:
            texts.update(each.text for each in trial.notices if each.topic is Topic.STAGE_SKIPPED)
    return sorted(texts)


def _estimates(trials: list[Trial]) -> dict[str, Estimate]:
    """Return each hit@k and the mean reciprocal rank."""
    estimates = {f"hit@{cutoff}": hit_rate(trials, cutoff) for cutoff in CUTOFFS}
    estimates["mrr"] = reciprocal_rank(trials)
    return estimates


def _as_json(runs: _Runs, misses: list[Trial], notices: list[str]) -> dict[str, object]:
    """Return all that `--json` prints."""
    scores = {}
    for mode, trials in runs.items():
        scores[mode] = {name: _scores_as_json(group) for name, group in groups(trials).items()}
    return {
        "scores": scores,
        "weak": {mode: doubts(trials) for mode, trials in runs.items()},
        "misses": [_miss_as_json(trial) for trial in misses],
        "notices": notices,
    }


def _scores_as_json(trials: list[Trial]) -> dict[str, object]:
    """Return the scores and the speed of one group of questions."""
    estimates = {name: estimate._asdict() for name, estimate in _estimates(trials).items()}
    return {
        "n": len(trials),
        **estimates,
        "p50_ms": latency(trials, 0.5),
        "p95_ms": latency(trials, 0.95),
    }


def _miss_as_json(trial: Trial) -> dict[str, object]:
    """Return a missed question, and what was found instead."""
    return {**trial.question._asdict(), "rank": trial.rank or None, "found": trial.places[:5]}


def _print_scores(terminal: Terminal, runs: _Runs) -> None:
    """Print a table of scores, and how often the replies doubted themselves."""
    hit_rates = [f"hit@{cutoff}" for cutoff in CUTOFFS]
    rows: list[list[object]] = [["Search", "Questions", "n", *hit_rates, "MRR", "p50 ms", "p95 ms"]]
    for mode, trials in runs.items():
        for name, group in groups(trials).items():
            figures = [_with_interval(estimate) for estimate in _estimates(group).values()]
            speed = [round(latency(group, 0.5)), round(latency(group, 0.95))]
            rows.append([mode, name, len(group), *figures, *speed])
    terminal.table(rows, left=2)
    terminal.say("In brackets: the 95% interval.")

    for mode, trials in runs.items():
        for name, share in doubts(trials).items():
            if share is not None:
                replies = f"the replies with {name.replace('_', ' ')}"
                terminal.say(f"{mode}: {share:.2f} of {replies} were weak or empty.")


def _with_interval(estimate: Estimate) -> str:
    """Return an estimate as `0.91 (0.84–0.95)`."""
    return f"{estimate.value:.2f} ({estimate.low:.2f}–{estimate.high:.2f})"


def _print_miss(terminal: Terminal, trial: Trial) -> None:
    """Print a missed question, with the place that was wanted and the one that came first."""
    question = trial.question
    rank = f"rank {trial.rank}" if trial.rank else "not in the first 10"
    first = trial.places[0] if trial.places else "nothing"
    terminal.say(f"Missed ({question.kind}, {rank}): {' '.join(question.query.split())}")
    terminal.say(f"wanted {question.gold[0]}", 2)
    terminal.say(f"got    {first}", 2)
