"""Search quality on the question sets, and what each technique adds.

    python -m tests.benchmarks.quality DATA --large FOLDER [--replies | --ablate | --stages CONFIG.toml]

DATA holds corpus/public, eval/history.jsonl, eval/memory.jsonl, eval/large.jsonl and eval/locomo/N. FOLDER is the
Claude Code folder of the large history. Indexes go to a temporary folder, or to --keep.
"""

import argparse
import random
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from klodmem._answers.engine import KEYWORD_ONLY, Engine, StageWaits
from klodmem._config import Places
from klodmem._control import evaluate
from klodmem._front.render.lists import render_results
from klodmem._front.render.style import Style
from klodmem._index.backfill import Backfill
from klodmem._index.indexer import SyncOptions
from klodmem._index.snapshot import open_snapshot
from klodmem._model import Caller, Form
from klodmem._search.request import parse_request
from klodmem._search.weights import Weights
from tests.benchmarks.generate import generate

ABLATIONS = {
    "synonyms": {"synonym": 0},
    "spelling correction": {"correction": 0},
    "other forms of a word": {"variant": 0},
    "exact phrase and closeness": {"phrase": 0, "closeness": 0},
    "more of one wording": {"coverage": 0},
    "neighbours": {"neighbour": 0},
    "the stretch around": {"nearby": 0},
    "a note's name and description": {"card": 0},
    "weights by form": {"form": 0},
    "asking for a command": {"command": 0.7},
    "later parts count for less": {"later_part": 1},
    "a named time": {"period": 1},
}
UNANSWERED = Path(__file__).with_name(
    "unanswered.jsonl"
)  # model-written, about things that never happened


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
    places = Places({"CLAUDE_CONFIG_DIR": str(claude), "KLODMEM_HOME": str(home)})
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


def open_sets(data, large, scratch, config=None):
    """Each set's name, with its pairs of an engine and a question."""

    def pairs(engine, path):
        return [(engine, question) for question in evaluate.load_questions(str(path))]

    public, sets = open_engine(data / "corpus/public", scratch / "public", config), {}
    if large:
        engine = open_engine(large, scratch / "large", config)
        sets = {
            f"{name}, large": pairs(engine, data / f"eval/{name}.jsonl")
            for name in ("large", "history")
        }
    sets |= {name: pairs(public, data / f"eval/{name}.jsonl") for name in ("history", "memory")}
    sets["LoCoMo"] = []
    for folder in sorted((data / "eval/locomo").iterdir()):
        sets["LoCoMo"] += pairs(
            open_engine(folder, scratch / folder.name, config), folder / "history.jsonl"
        )
    return sets


def surround(real, folder, megabytes):
    """The real history in the midst of a made-up one."""
    if not folder.exists():
        generate(folder, megabytes)
        shutil.copytree(real / "projects", folder / "projects", dirs_exist_ok=True)
    return folder


def run(pairs, weights, choice=KEYWORD_ONLY, *, reworded=False):
    for engine, _ in pairs:
        engine.weights = weights
    return [evaluate.ask(engine, question, choice, reworded=reworded) for engine, question in pairs]


def is_first_session(engine, question):
    request = parse_request({"query": question.query, "group": "session", "limit": 1}, "history")
    paths = [
        each.session.transcript.path
        for each in engine.search(["history"], request, Caller()).sessions
    ]
    return any(
        Path(path).as_posix().endswith(gold.rpartition(":")[0])
        for path in paths
        for gold in question.gold
    )


def row(*cells):
    print(
        "| " + " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def rates(outcomes):
    return [
        *(evaluate.hit_rate(outcomes, k).value for k in evaluate.CUTOFFS),
        evaluate.reciprocal_rank(outcomes).value,
    ]


def report_sets(sets):
    row(
        "Set",
        "Questions",
        "n",
        "hit@1",
        "hit@5",
        "hit@10",
        "MRR",
        "hit@5, 95%",
        "right, and called weak",
    )
    for name, pairs in sets.items():
        for reworded in {False, any(question.also for _, question in pairs)}:
            for group, outcomes in evaluate.groups(
                run(pairs, Weights(), reworded=reworded)
            ).items():
                five, weak = (
                    evaluate.hit_rate(outcomes, 5),
                    evaluate.doubts(outcomes)["right_answer"],
                )
                cells = len(outcomes), *rates(outcomes), f"{five.low:.2f}–{five.high:.2f}", weak
                row(f"{name}, with `also`" if reworded else name, group, *cells)
    row("LoCoMo by session, hit@1", fmean(is_first_session(*pair) for pair in sets["LoCoMo"]))
    if "large, large" in sets:
        report_unanswered(sets)
        report_replies(sets)
        report_exact(sets)


def report_unanswered(sets):
    for name, corpus in (("large, large", "history"), ("memory", "memory")):
        pairs = [
            (sets[name][0][0], replace(q, corpus=corpus))
            for q in evaluate.load_questions(str(UNANSWERED))
        ]
        reworded = [(engine, question) for engine, question in pairs if question.also]
        asked, with_also = run(pairs, Weights()), run(reworded, Weights(), reworded=True)
        for label, outcomes in (("as asked", asked), ("with `also`", with_also)):
            row(
                f"No answer in {corpus}, {label}",
                len(outcomes),
                "called weak",
                evaluate.doubts(outcomes)["no_answer"],
            )


def default_reply(engine, question):
    request = parse_request({"query": question.query, "also": list(question.also)}, question.corpus)
    return render_results(engine.search([question.corpus], request, Caller()), Style())


def tells(reply, question):
    return {word[:6] for word in re.findall(r"[a-z0-9]{4,}", reply.lower())} >= set(question.tells)


def report_replies(sets):
    """The first reply to each hard question, with `also` and no `limit`."""
    replies = [
        (default_reply(engine, question), question) for engine, question in sets["large, large"]
    ]
    row(
        "The reply tells the answer",
        fmean(tells(reply, question) for reply, question in replies if question.tells),
    )
    row("Its mean length", round(fmean(len(reply) for reply, _ in replies)))


def middle_lines(engine, count):
    """One line from the middle third of each of some long outputs, with the place of that output."""
    with open_snapshot(engine.index.database) as snapshot:
        long = [
            (f"{transcript.path}:{part.line}", "".join(each.text for each in snapshot.whole(part)))
            for transcript in sorted(
                snapshot.transcripts.all(), key=lambda transcript: transcript.path
            )
            for part in snapshot.rows_from(transcript, forms=(Form.OUTPUT, Form.DUMP, Form.ERROR))
            if part.part == 2
        ]
    chance, sample = random.Random(0), []
    for place, text in chance.sample(long, len(long)):
        lines = text.split("\n")
        if middle := [
            line
            for line in lines[len(lines) // 3 : 2 * len(lines) // 3]
            if 30 <= len(line.strip()) <= 300
        ]:
            sample.append((place, chance.choice(middle)))
    return sample[:count]


def report_exact(sets):
    engine, found = sets["large, large"][0][0], []
    for place, line in middle_lines(engine, 100):
        request = parse_request(
            {"query": line, "exact": True, "group": "none", "limit": 100}, "history"
        )
        results = engine.search(["history"], request, Caller())
        places = {f"{hit.session.transcript.path}:{hit.line}" for hit in results.hits}
        found.append((bool(places), place in places))
    some, own = map(sum, zip(*found, strict=True))
    row(
        f"Of {len(found)} lines from the middle of long outputs, `exact` finds",
        some,
        "in that very output",
        own,
    )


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
            paraphrases[mode] += [
                outcome for outcome in outcomes if outcome.question.kind == "paraphrase"
            ]
            row(
                name,
                mode,
                *rates(outcomes),
                *(round(evaluate.latency(outcomes, share)) for share in (0.5, 0.95)),
            )
    for mode, outcomes in paraphrases.items():
        row(f"paraphrases ({len(outcomes)})", mode, *rates(outcomes), "", "")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--replies", action="store_true", help="only what the default reply tells, and its length"
    )
    parser.add_argument("--ablate", action="store_true", help="switch off each technique in turn")
    parser.add_argument("--stages", type=Path, help="a config.toml with an embedder and a reranker")
    parser.add_argument("--keep", type=Path, help="keep the indexes in this folder")
    parser.add_argument("--large", type=Path)
    parser.add_argument(
        "--around", type=float, help="surround the large history with so many made-up megabytes"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch, large = args.keep or Path(temporary), args.large and args.large.resolve()
        if args.around:
            large = surround(large, scratch / "surrounded", args.around)
        sets = open_sets(args.data.resolve(), large, scratch, args.stages)
        if args.stages:
            report_stages(sets)
        elif args.ablate:
            report_ablations(sets)
        elif args.replies:
            report_replies(sets)
        else:
            report_sets(sets)


if __name__ == "__main__":
    main()
