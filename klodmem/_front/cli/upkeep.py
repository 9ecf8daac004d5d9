"""The commands that build the index and report on the set-up."""

import os
import time

from klodmem._agents import AGENTS
from klodmem._answers.engine import Engine
from klodmem._config import TEMPLATE, Places, StageSettings, load_settings
from klodmem._control.doctor import examine
from klodmem._disk.files import write_whole
from klodmem._errors import BusyError, SettingsError, StorageError, UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine, open_terminal
from klodmem._front.cli.terminal import Progress, Terminal
from klodmem._front.render.style import counted
from klodmem._index import vectors
from klodmem._index.snapshot import open_snapshot
from klodmem._index.write.backfill import Backfill
from klodmem._text.clean import clean
from klodmem.stages._runner import Stage, StageError

_STALLED = 15  # seconds in which another indexer makes no progress


def index(options: Options) -> int:
    engine, started = open_engine(wait=1), time.monotonic()
    terminal = open_terminal(engine)
    if options.rebuild:
        engine.index.database.reset()
    _sync_patiently(engine)
    failures = run_stages(engine)
    with open_snapshot(engine.index.database) as snapshot:
        rows = [
            transcript.rows
            for transcript in snapshot.transcripts.all(include_hidden=True)
            if transcript.rows
        ]
        passages, transcripts, notes = sum(rows), len(rows), snapshot.words.note_count()
        skipped = len(snapshot.problems())
        embedders, _ = engine.stages.select(engine.policy.settings)
        refused = sum(
            snapshot.vectors.refused(vectors.model_of(stage.fingerprint)) for stage in embedders
        )
        damaged = time.time() - snapshot.state.damaged < time.monotonic() - started
    failures += filter(None, [engine.index.indexer.archive_error])
    notices = ["The index was found damaged, and was rebuilt from the files."] if damaged else []
    notices += (
        [f"Something in {counted(skipped, 'file')} was skipped; see `klodmem status`."]
        if skipped
        else []
    )
    if refused:
        notices.append(
            f"An embedder fails on {counted(refused, 'passage')}, which only keywords will find."
        )
    if options.json:
        terminal.json(
            {
                "transcripts": transcripts,
                "passages": passages,
                "notes": notes,
                "notices": notices + failures,
            }
        )
    else:
        contents = f"{counted(transcripts, 'transcript')} ({counted(passages, 'passage')}) and {counted(notes, 'note')}"
        terminal.say(f"Indexed {contents}; up to date in {time.monotonic() - started:.1f} s.")
        for notice in notices:
            terminal.print(terminal.notice(notice))
    if failures:
        raise StorageError(" ".join(failures))
    return 0


def _sync_patiently(engine: Engine) -> None:
    """Wait for another indexer for as long as it gets anywhere, and show how far that is."""
    seen, since = (0, 0), time.monotonic()
    while True:
        try:
            engine.index.sync()
            return
        except BusyError:
            with open_snapshot(engine.index.database) as snapshot:
                progress = snapshot.state.backlog_read, snapshot.state.backlog
            if progress != seen:
                seen, since = progress, time.monotonic()
            elif time.monotonic() - since > _STALLED:
                raise
            if all(progress) and engine.index.options.progress:
                engine.index.options.progress(*progress)


def run_stages(engine: Engine, *, prepare: bool = True) -> list[str]:
    """Fetch models and embed the backlog. Returns what failed."""
    embedders, reranker = engine.stages.select(engine.policy.settings)
    failures = []
    for stage in filter(None, (*embedders, reranker)):
        try:
            stage.await_loaded(None, prepare=prepare)
            if stage is not reranker:
                _embed_all(engine, stage)
        except StageError as error:
            failures.append(f"The stage {stage.label} failed: {error}.")
    Backfill(engine.index.database).tidy(embedders)
    return failures


def _embed_all(engine: Engine, stage: Stage) -> None:
    with open_snapshot(engine.index.database) as snapshot:
        total = sum(snapshot.vectors.backlog(vectors.model_of(stage.fingerprint)))
    bar, done = Progress(f"Embedding ({stage.label})"), 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        bar(done, total)

    backfill = Backfill(engine.index.database, advance)
    try:
        while backfill.round(stage):
            pass
    finally:
        bar.clear()


def doctor(options: Options) -> int:
    engine = open_engine()
    try:
        terminal = open_terminal(engine)
    except SettingsError:
        terminal = Terminal()  # it is one of the findings
    findings = list(examine(engine, caller().folder))
    failed = any(finding.level == "fail" for finding in findings)
    if options.json:
        terminal.json({"ok": not failed, "findings": [finding._asdict() for finding in findings]})
        return int(failed)
    for finding in findings:
        terminal.labelled(
            finding.level,
            {"ok": "green", "warn": "yellow", "fail": "red"}[finding.level],
            finding.text,
        )
        if finding.fix:
            terminal.labelled("", "", f"fix: {finding.fix}")
    return int(failed)


def _stage_data(stage: StageSettings) -> dict[str, object]:
    options = {
        name: "[REDACTED]" if name.endswith(("key", "token", "secret", "password")) else value
        for name, value in stage.options.items()
    }
    floor = {} if stage.min_similarity is None else {"min_similarity": stage.min_similarity}
    return {"name": stage.name, "label": stage.label, **floor, **options}


def config(options: Options) -> int:
    places, terminal = Places(), Terminal()
    if options.init:
        if os.path.lexists(places.settings):
            raise UsageError(f"{places.settings} exists already, and was left as it is.")
        write_whole(places.settings, TEMPLATE.encode())
        if not options.json:
            terminal.say(f"Wrote {places.settings}")
            return 0
    shown = _in_force(places)
    if options.json:
        terminal.json(
            {name: {"value": value, "source": source} for name, (value, source) in shown.items()}
        )
        return 0
    for name, (value, source) in shown.items():
        text = "not set" if name == "archive" and value is None else clean(_as_text(value))
        terminal.say(f"{name:14} {text}  ({source})")
    return 0


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    return str(value or "none")


def _in_force(places: Places) -> dict[str, tuple[object, str]]:
    """Each setting's value, and where it comes from."""
    settings = load_settings(places.settings)
    by_variable = {
        **{
            name: place
            for agent in AGENTS.values()
            for name, place in agent.locations(places).items()
        },
        "data_folder": (places.data, "KLODMEM_HOME"),
        "index": (places.database, "KLODMEM_DB_PATH"),
        "log_level": (os.environ.get("KLODMEM_LOG_LEVEL") or "warn", "KLODMEM_LOG_LEVEL"),
    }
    by_file = {
        "notes": list(settings.notes),
        "extra_roots": list(settings.extra_roots),
        "agents": list(settings.agents),
        "archive": settings.archive,
        "recall": settings.recall,
        "embedders": [_stage_data(stage) for stage in settings.embedders],
        "reranker": settings.reranker and _stage_data(settings.reranker),
    }
    shown: dict[str, tuple[object, str]] = {
        name: (value, variable if os.environ.get(variable) else "default")
        for name, (value, variable) in by_variable.items()
    }
    shown["settings_file"] = (
        places.settings,
        "present" if os.path.exists(places.settings) else "absent",
    )
    shown |= {
        name: (value, "config.toml" if name in settings.given else "default")
        for name, value in by_file.items()
    }
    return shown
