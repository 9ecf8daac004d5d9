"""Search quality on the three question sets, and what each technique adds.

    python -m tests.benchmarks.quality DATA [--ablate] [--stages CONFIG.toml]

DATA holds corpus/public, eval/history.jsonl, eval/memory.jsonl and eval/locomo/N. Indexes go to a
temporary folder, or to --keep.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from klodmem._config import Places
from klodmem._index.write.backfill import Backfill
from klodmem._index.write.indexer import SyncOptions
from klodmem._search import evaluate
from klodmem._search.engine import KEYWORD_ONLY, Engine, StageWaits
from klodmem._search.weights import Weights

ABLATIONS = {
    "dropping filler words": {"filler": False},
    "irregular forms": {"inflections": False},
    "synonyms": {"synonym": 0},
    "prefixes and suffixes": {"affixes": False},
    "asking for a command": {"command": 0},
    "spelling correction": {"spelling": False},
    "compounds and identifier parts": {"compound": 0, "part": 0},
    "discounting numbers and folders": {"volatile": 1},
    "exact phrase": {"phrase": 0},
    "closeness": {"closeness": 0},
    "more of the words": {"coverage": 0},
    "neighbours and the paired call": {"before": 0, "after": 0, "partner": 0},
    "session and title": {"session": 0, "title": 0},
    "dates named in the query": {"period": 1},
    "fuller messages": {"fullness": 0},
    "opening word": {"opening": 0},
    "weights by kind": dict.fromkeys(("prompt", "call", "edit", "output", "dump", "error", "thinking"), 1),
    "name, description and headings": {"card": 1, "heading": 1},
}


class AtRest:
    """Stands for a server's watcher. The files do not change, so no search needs to look at them."""

    def is_watching(self):
        return True

    def ask_for_help(self):
        pass


def open_engine(claude, home, config):
    home.mkdir(parents=True, exist_ok=True)
    if config:
        shutil.copy(config, home / "config.toml")
    places = Places.from_environment({"CLAUDE_CONFIG_DIR": str(claude), "KLODMEM_HOME": str(home)})
    engine = Engine(places, SyncOptions(wait=60), StageWaits(600, 600))
    engine.index.serve_with(AtRest())
    engine.index.sync()
    embedders, reranker = engine.stages.select(engine.policy.settings)
    for stage in filter(None, (*embedders, reranker)):
        stage.await_loaded(None, prepare=True)
    for stage in embedders:
        backfill = Backfill(engine.index.database)
        while backfill.round(stage):
            pass
    return engine


def open_sets(data, scratch, config=None):
    """Each set's name, with its pairs of an engine and a question."""
    public = open_engine(data / "corpus/public", scratch / "public", config)
    sets = {
        name: [(public, question) for question in evaluate.load_questions(str(data / f"eval/{name}.jsonl"))]
        for name in ("history", "memory")
    }
    sets["LoCoMo"] = []
    for folder in sorted((data / "eval/locomo").iterdir()):
        engine = open_engine(folder, scratch / folder.name, config)
        sets["LoCoMo"] += [(engine, q) for q in evaluate.load_questions(str(folder / "history.jsonl"))]
    return sets


def run(pairs, weights, choice=KEYWORD_ONLY):
    for engine, _ in pairs:
        engine.weights = weights
    return [evaluate.ask(engine, question, choice) for engine, question in pairs]


def row(*cells):
    print("| " + " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def rates(outcomes):
    return [
        *(evaluate.hit_rate(outcomes, k).value for k in evaluate.CUTOFFS),
        evaluate.reciprocal_rank(outcomes).value,
    ]


def report_sets(sets):
    row("Set", "Questions", "n", "hit@1", "hit@5", "hit@10", "MRR", "hit@5, 95%")
    for name, pairs in sets.items():
        for group, outcomes in evaluate.groups(run(pairs, Weights())).items():
            five = evaluate.hit_rate(outcomes, 5)
            row(name, group, len(outcomes), *rates(outcomes), f"{five.low:.2f}–{five.high:.2f}")


def report_ablations(sets):
    def measure(weights):
        return [rates(run(pairs, weights)) for pairs in sets.values()]

    full = measure(Weights())
    row("Points of hit@5 / MRR added by", *sets)
    for name, off in ABLATIONS.items():
        pairs = zip(full, measure(Weights()._replace(**off)), strict=True)
        row(name, *(f"{100 * (a[1] - b[1]):+.0f} / {100 * (a[3] - b[3]):+.1f}" for a, b in pairs))


def report_stages(sets):
    row("Set", "Search", "hit@1", "hit@5", "hit@10", "MRR", "p50 ms", "p95 ms")
    paraphrases = {mode: [] for mode in evaluate.MODES}
    for name, pairs in sets.items():
        for mode, choice in evaluate.MODES.items():
            outcomes = run(pairs, Weights(), choice)
            paraphrases[mode] += [outcome for outcome in outcomes if outcome.question.kind == "paraphrase"]
            row(
                name,
                mode,
                *rates(outcomes),
                *(round(evaluate.latency(outcomes, share)) for share in (0.5, 0.95)),
            )
    for mode, outcomes in paraphrases.items():
        row(f"paraphrases ({len(outcomes)})", mode, *rates(outcomes), "", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--ablate", action="store_true", help="switch off each technique in turn")
    parser.add_argument("--stages", type=Path, help="a config.toml with an embedder and a reranker")
    parser.add_argument("--keep", type=Path, help="keep the indexes in this folder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sets = open_sets(args.data.resolve(), args.keep or Path(scratch), args.stages)
        (report_stages if args.stages else report_ablations if args.ablate else report_sets)(sets)


if __name__ == "__main__":
    main()
