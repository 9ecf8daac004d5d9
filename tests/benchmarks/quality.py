"""Search quality on the question sets, and what each technique adds.

    python -m tests.benchmarks.quality DATA --large FOLDER [--replies | --ablate | --stages CONFIG]

DATA holds corpus/public, and in eval/ the files history.jsonl, memory.jsonl, large.jsonl and
changed.jsonl, and the folders locomo/N. FOLDER is the Claude Code folder of the large history.
Indexes go to a temporary folder, or to --keep.
"""

import argparse
import random
import re
import shutil
import tempfile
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

HARD = "hard, large"
CHANGED = "changed, large"
# Each technique, and the weights that switch it off.
ABLATIONS = {
    "synonyms": {"synonym": 0},
    "spelling correction": {"correction": 0},
    "other forms of a word": {"variant": 0},
    "exact phrase and closeness": {"phrase": 0, "closeness": 0},
    "more of one wording": {"coverage": 0},
    "neighbours": {"neighbour": 0},
    "the passages nearby": {"nearby": 0},
    "a note's name and description": {"card": 0},
    "weights by form": {"form": 0},
    "asking for a command": {"command": 0.7},
    "later parts count for less": {"later_part": 1},
    "a named time": {"period": 1},
    "room for other sessions": {"crowded": 1},
}
# Model-written questions about things that never happened.
UNANSWERED = Path(__file__).with_name("unanswered.jsonl")


class AtRest:
    """Stands for a server's watcher. The files do not change, so no search needs to look."""

    def is_watching(self):
        return True

    def ask_for_help(self):
        pass


def open_engine(claude, home, config):
    """Index a Claude Code folder, and embed it if the settings in `config` have an embedder."""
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
    """Return each set by its name, as pairs of an engine and a question."""

    def pairs(engine, path):
        return [(engine, question) for question in evaluate.load_questions(str(path))]

    sets = {}
    if large:
        engine = open_engine(large, scratch / "large", config)
        sets[HARD] = pairs(engine, data / "eval/large.jsonl")
        sets["mixed, large"] = pairs(engine, data / "eval/history.jsonl")
        sets[CHANGED] = pairs(engine, data / "eval/changed.jsonl")
    engine = open_engine(data / "corpus/public", scratch / "public", config)
    sets["mixed, small"] = pairs(engine, data / "eval/history.jsonl")
    sets["memory"] = pairs(engine, data / "eval/memory.jsonl")
    sets["LoCoMo"] = []
    for folder in sorted((data / "eval/locomo").iterdir()):
        engine = open_engine(folder, scratch / folder.name, config)
        sets["LoCoMo"] += pairs(engine, folder / "history.jsonl")
    return sets


def surround(real, folder, megabytes):
    """Put a real history in the midst of a generated one, and return their folder."""
    if not folder.exists():
        generate(folder, megabytes)
        shutil.copytree(real / "projects", folder / "projects", dirs_exist_ok=True)
    return folder


def run(pairs, weights, choice=KEYWORD_ONLY, *, reworded=False):
    """Ask each question with these weights, and return the trials."""
    for engine, _ in pairs:
        engine.weights = weights
    return [evaluate.ask(engine, question, choice, reworded=reworded) for engine, question in pairs]


def row(*cells):
    """Print one row of a Markdown table."""
    texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def rates(trials):
    """Return hit@1, hit@5, hit@10 and the mean reciprocal rank."""
    hit_rates = [evaluate.hit_rate(trials, cutoff).value for cutoff in evaluate.CUTOFFS]
    return [*hit_rates, evaluate.reciprocal_rank(trials).value]


def report_sets(sets):
    """Print every measure but those of the ablations and the stages."""
    scores = ["hit@1", "hit@5", "hit@10", "MRR", "hit@5, 95%", "right, and called weak"]
    row("Set", "Questions", "n", *scores)
    for name, pairs in sets.items():
        report_groups(name, run(pairs, Weights()))
        if any(question.also for _, question in pairs):
            report_groups(f"{name}, with `also`", run(pairs, Weights(), reworded=True))
    row("LoCoMo by session, hit@1", fmean(is_first_session(*pair) for pair in sets["LoCoMo"]))
    if HARD in sets:
        report_unanswered(sets)
        report_replies(sets)
        report_exact(engine_of(sets[HARD]))


def report_groups(name, all_trials):
    """Print the scores of one set: whole, by half and by kind."""
    for group, trials in evaluate.groups(all_trials).items():
        at_five = evaluate.hit_rate(trials, 5)
        interval = f"{at_five.low:.2f}–{at_five.high:.2f}"
        weak = evaluate.doubts(trials)["right_answer"]
        row(name, group, len(trials), *rates(trials), interval, weak)


def engine_of(pairs):
    """Return the engine of a set that has only one."""
    engine, _ = pairs[0]
    return engine


def is_first_session(engine, question):
    """Tell whether the first session of `group=session` is one with the answer."""
    request = parse_request({"query": question.query, "group": "session", "limit": 1}, "history")
    sessions = engine.search(["history"], request, Caller()).sessions
    if not sessions:
        return False
    path = Path(sessions[0].session.transcript.path).as_posix()
    return any(path.endswith(place.rpartition(":")[0]) for place in question.gold)


def report_unanswered(sets):
    """Print how often a question that has no answer gets a weak or empty reply."""
    questions = evaluate.load_questions(str(UNANSWERED))
    for name, corpus in ((HARD, "history"), ("memory", "memory")):
        engine = engine_of(sets[name])
        pairs = [(engine, question._replace(corpus=corpus)) for question in questions]
        with_also = [(engine, question) for _, question in pairs if question.also]
        runs = {
            "as asked": run(pairs, Weights()),
            "with `also`": run(with_also, Weights(), reworded=True),
        }
        for label, trials in runs.items():
            weak = evaluate.doubts(trials)["no_answer"]
            row(f"No answer in {corpus}, {label}", len(trials), "called weak", weak)


def default_reply(engine, question, **arguments):
    """Return the text that a model gets for a question with its rewordings, and no `limit`."""
    given = {"query": question.query, "also": list(question.also), **arguments}
    request = parse_request(given, question.corpus)
    return render_results(engine.search([question.corpus], request, Caller()), Style())


def tells(reply, question):
    """Tell whether a reply has all the words of the answer, as far as their first six letters."""
    starts = {word[:6] for word in re.findall(r"[a-z0-9]{4,}", reply.lower())}
    return starts.issuperset(question.tells)


def names(reply, places):
    """Tell whether a reply has the ref of any of these places."""
    for place in places:
        path, _, line = place.rpartition(":")
        handle = Path(path).stem.removeprefix("agent-")[:8]
        if re.search(rf"\b{handle}\S*:{line}\b", reply):
            return True
    return False


def report_replies(sets):
    """Print what the first reply tells, for the hard questions and for those that changed."""
    replies = [(default_reply(engine, question), question) for engine, question in sets[HARD]]
    told = [tells(reply, question) for reply, question in replies if question.tells]
    row("Hard: the reply tells the answer", fmean(told))
    row("Its mean length", round(fmean(len(reply) for reply, _ in replies)))

    final = []
    only_old = []
    newest = []
    for engine, question in sets[CHANGED]:
        reply = default_reply(engine, question)
        final.append(names(reply, question.gold))
        only_old.append(names(reply, question.stale) and not names(reply, question.gold))
        newest.append(names(default_reply(engine, question, order="newest"), question.gold))
    row("Changed: the reply names the final answer", fmean(final))
    row("It names only the old one", fmean(only_old))
    row("With `order=newest`, it names the final answer", fmean(newest))


def long_outputs(engine):
    """Return the place and the text of each output that has at least three passages."""
    outputs = []
    forms = (Form.OUTPUT, Form.DUMP, Form.ERROR)
    with open_snapshot(engine.index.database) as snapshot:
        for transcript in sorted(snapshot.transcripts.all(), key=lambda each: each.path):
            for passage in snapshot.rows_from(transcript, forms=forms):
                if passage.part == 2:
                    place = f"{transcript.path}:{passage.line}"
                    outputs.append((place, snapshot.message(passage).text))
    return outputs


def middle_lines(engine, count):
    """Return one line from the middle third of some long outputs, each with its output's place."""
    chance = random.Random(0)
    outputs = long_outputs(engine)
    sample = []
    for place, text in chance.sample(outputs, len(outputs)):
        lines = text.split("\n")
        middle = lines[len(lines) // 3 : 2 * len(lines) // 3]
        usable = [line for line in middle if 30 <= len(line.strip()) <= 300]
        if usable:
            sample.append((place, chance.choice(usable)))
    return sample[:count]


def report_exact(engine):
    """Print how many lines from the middle of long outputs `exact` finds."""
    sample = middle_lines(engine, 100)
    found = 0
    found_there = 0
    for place, line in sample:
        given = {"query": line, "exact": True, "group": "none", "limit": 100}
        results = engine.search(["history"], parse_request(given, "history"), Caller())
        places = {f"{hit.session.transcript.path}:{hit.line}" for hit in results.hits}
        found += bool(places)
        found_there += place in places
    label = f"Of {len(sample)} lines from the middle of long outputs, `exact` finds"
    row(label, found, "in that very output", found_there)


def report_ablations(sets):
    """Print how much each technique adds to each set."""

    def measure(weights):
        return [rates(run(pairs, weights)) for pairs in sets.values()]

    with_all = measure(Weights())
    row("Points of hit@5 / MRR added by", *sets)
    for name, switched_off in ABLATIONS.items():
        without = measure(Weights()._replace(**switched_off))
        row(name, *map(gain, with_all, without))


def gain(better, worse):
    """Return the difference in hit@5 and MRR between two results of `rates`, in points."""
    _, at_five, _, mrr = (100 * (one - other) for one, other in zip(better, worse, strict=True))
    return f"{at_five:+.0f} / {mrr:+.1f}"


def report_stages(sets):
    """Print the scores and the speed of keyword, vector, fused and reranked search."""
    row("Set", "Search", "hit@1", "hit@5", "hit@10", "MRR", "p50 ms", "p95 ms")
    paraphrases = {mode: [] for mode in evaluate.MODES}
    for name, pairs in sets.items():
        for mode, choice in evaluate.MODES.items():
            trials = run(pairs, Weights(), choice)
            paraphrases[mode] += [trial for trial in trials if trial.question.kind == "paraphrase"]
            speed = [round(evaluate.latency(trials, share)) for share in (0.5, 0.95)]
            row(name, mode, *rates(trials), *speed)
    for mode, trials in paraphrases.items():
        row(f"paraphrases ({len(trials)})", mode, *rates(trials), "", "")


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--replies", action="store_true", help="only what the first reply tells")
    parser.add_argument("--ablate", action="store_true", help="switch off each technique in turn")
    parser.add_argument("--stages", type=Path, help="a config.toml with an embedder and a reranker")
    parser.add_argument("--keep", type=Path, help="keep the indexes in this folder")
    parser.add_argument("--large", type=Path)
    parser.add_argument("--around", type=float, help="add so many generated megabytes to --large")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = arguments.keep or Path(temporary)
        large = arguments.large and arguments.large.resolve()
        if arguments.around:
            large = surround(large, scratch / "surrounded", arguments.around)
        sets = open_sets(arguments.data.resolve(), large, scratch, arguments.stages)
        if arguments.stages:
            report_stages(sets)
        elif arguments.ablate:
            report_ablations(sets)
        elif arguments.replies:
            report_replies(sets)
        else:
            report_sets(sets)


if __name__ == "__main__":
    main()
