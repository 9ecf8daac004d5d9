"""The commands that decide what is read and kept."""

from dataclasses import asdict

from klodmem._answers.engine import Engine
from klodmem._config import change_setting
from klodmem._control.archive_check import check_archive
from klodmem._control.guard import find_leaks
from klodmem._control.status import archive_case
from klodmem._errors import StorageError, UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import open_engine, operand_text
from klodmem._front.cli.terminal import Terminal
from klodmem._front.render.style import counted
from klodmem._keep.archive_files import folders
from klodmem._keep.notes import save_note
from klodmem._text.redact import has_unclosed_private, redact

_ARCHIVE_SETTINGS = {"on": True, "off": False, "default": None}


def report(options: Options, data: dict[str, object], *lines: str) -> int:
    terminal = Terminal()
    if options.json:
        terminal.json({**data, "notices": lines})
    else:
        for line in lines:
            terminal.say(line)
    return 0


def archive(options: Options) -> int:
    engine = open_engine(wait=60)
    if options.action == "check":
        return _check_archive(engine, options)
    if options.action not in _ARCHIVE_SETTINGS:
        raise UsageError(f"`archive` takes on, off, default or check; not {options.action[:40]!r}.")
    change_setting(engine.places.settings, "archive", _ARCHIVE_SETTINGS[options.action])
    if options.action == "default":
        engine.index.sync()
        return report(
            options, {"archive": None}, f"The setting is removed: {archive_case(engine.policy)}."
        )
    if options.action == "off":
        line = f"The archive is off. What it holds stays searchable, until you delete {engine.places.archive}"
        return report(options, {"archive": False}, line)
    engine.index.sync()
    if error := engine.index.indexer.archive_error:
        raise StorageError(f"The archive is on, but behind. {error}")
    count = len(folders(engine.places.archive))
    lines = [
        "The archive is on. It keeps every session, even one that you delete yourself.",
        f"It holds {counted(count, 'transcript')}. Back it up: {engine.places.archive}",
    ]
    return report(options, {"archive": True, "transcripts": count}, *lines)


def _check_archive(engine: Engine, options: Options) -> int:
    check, error = check_archive(engine), engine.index.indexer.archive_error
    lines = [f"Read {counted(check.transcripts, 'archived transcript')}."]
    lines += [f"Mended: {folder}" for folder in check.mended]
    lines += [f"Damaged: {folder}: {problem}" for folder, problem in check.damage.items()]
    if check.damage:
        lines.append("All that can be read stays searchable. Restore those files from a backup.")
        lines.append("To give one up, delete it, and take its name out of the manifest.")
    is_whole = not (check.damage or error)
    report(options, {"ok": is_whole, **check._asdict()}, *lines, *filter(None, [error]))
    return 0 if is_whole else 1


def save(options: Options) -> int:
    text, engine = operand_text(options.text), open_engine()
    secrets = {secret.value for secret in redact(text)[1] if secret.spreads}
    if secrets:
        engine.index.indexer.learn_secrets(secrets, engine.index.options)
    path = save_note(engine.policy, text)
    lines = [f"Saved {path}"]
    if has_unclosed_private(text):
        lines.append("A <private> is never closed, so all that follows it was left out.")
    return report(options, {"path": path, "ref": f"{path}:1"}, *lines)


def guard(options: Options) -> int:
    leaks, terminal = find_leaks(open_engine().policy), Terminal()
    if options.json:
        terminal.json({"ok": not leaks, "leaks": [asdict(leak) for leak in leaks]})
    elif leaks:
        for leak in leaks:
            terminal.say(f"{leak.path}{f':{leak.line}' if leak.line else ''} {leak.reason}")
        terminal.say(
            "Take these out of the commit, or pass --no-verify to git commit if they belong there."
        )
    return int(bool(leaks))
