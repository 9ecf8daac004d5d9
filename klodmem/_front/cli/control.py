"""The commands that decide what is kept."""

from argparse import Namespace
from dataclasses import asdict

from klodmem._answers.engine import Engine
from klodmem._answers.sessions import View
from klodmem._config import change_setting
from klodmem._control import changes
from klodmem._control.archive_check import check_archive, find_damage
from klodmem._control.forget import Finder, Target
from klodmem._control.guard import find_leaks
from klodmem._control.ignore import IgnorePlan, plan_ignore, rules_for
from klodmem._errors import NotFoundError, StorageError, UsageError
from klodmem._front.cli.command import JSON, Command, Flag
from klodmem._front.cli.context import caller, open_engine, operand_text
from klodmem._front.cli.terminal import Terminal
from klodmem._front.render.style import counted, short_path
from klodmem._index.database import other_indexes
from klodmem._keep.archive_files import folders
from klodmem._keep.notes import save_note
from klodmem._keep.rules import Forget, Ignore
from klodmem._model import Caller
from klodmem._text.redact import has_unclosed_private

_WAIT = 15
_NO_WAY_BACK = "Undoing cannot bring back what only the archive or a saved note held."


def _report(terminal: Terminal, options: Namespace, data: dict[str, object], *lines: str) -> int:
    if options.json:
        terminal.json({**data, "notices": lines})
    else:
        for line in lines:
            terminal.say(line)
    return 0


def _agreed(terminal: Terminal, options: Namespace, question: str, preview: list[str]) -> bool:
    if options.json and not options.yes:
        raise UsageError("With --json nobody is asked, so pass --yes too.")
    for line in () if options.json else preview:
        terminal.say(line)
    if options.yes or terminal.confirm(question):
        return True
    terminal.say("Nothing was changed.")
    return False


def _rule_data(rule: Forget) -> dict[str, object]:
    return {"id": rule.id, "made": rule.made, "what": rule.what}


def forget(options: Namespace) -> int:
    engine, terminal = open_engine(wait=_WAIT), Terminal()
    rules = engine.policy.rules
    if options.list:
        lines = [f"{rule.id}  {rule.made}  {rule.what}" for rule in rules.forget] or ["Nothing is forgotten."]
        return _report(terminal, options, {"rules": [_rule_data(rule) for rule in rules.forget]}, *lines)
    if options.undo:
        return _undo_forget(engine, terminal, options)
    target = _find(engine, options)
    what = _amounts(target)
    if not _agreed(terminal, options, "Forget it for good?", _forget_preview(engine, target, what)):
        return 1
    rule = target.rule(what)
    changes.change_rules(engine, lambda rules: changes.add_forget(rules, rule))
    _refuse_leftovers(engine, options, f"Forgot {what}, as rule {rule.id}.", is_in_archive=target.notes == 0)
    lines = [f"Forgot {what}. It is gone from klodmem's data folder."]
    if originals := sorted(target.originals):
        more = f" and {len(originals) - 3} more" if len(originals) > 3 else ""
        files = ", ".join(map(short_path, originals[:3])) + more
        lines.append(f"Claude Code's own file, or your note, still has it; klodmem never changes those: {files}")
    lines.append(f"To undo: klodmem forget --undo {rule.id}. {_NO_WAY_BACK}")
    return _report(terminal, options, _rule_data(rule), *lines)


def _undo_forget(engine: Engine, terminal: Terminal, options: Namespace) -> int:
    if options.matching:
        raise UsageError("Rules hold no text, so undo this one by its id. `klodmem forget --list` shows it.")
    undone, _ = engine.view(lambda view: changes.forget_rules_for(engine, view.snapshot, options.ref or ""), caller())
    changes.change_rules(engine, lambda rules: changes.without(rules, undone))
    lines = [f"Undid {rule.id} ({rule.what}). What the files still hold is searchable again." for rule in undone]
    return _report(terminal, options, {"undone": [rule.id for rule in undone]}, *lines, _NO_WAY_BACK)


def _find(engine: Engine, options: Namespace) -> Target:
    if (options.ref is None) == (options.matching is None):
        raise UsageError("Give either a REF or --matching TEXT.")

    def work(view: View) -> Target:
        finder = Finder(view.snapshot, engine.policy)
        return finder.by_text(options.matching) if options.ref is None else finder.by_ref(options.ref)

    # What is not indexed yet would be missed, so here being behind is an error and not a notice.
    engine.index.sync()
    target, _ = engine.view(work, Caller())
    if not (target.keys or target.sessions):
        _refuse_leftovers(engine, options, "No message or note holds that text.", is_in_archive=True)
        raise NotFoundError("Nothing that klodmem holds contains that text. Upper and lower case count.")
    return target


def _amounts(target: Target) -> str:
    amounts = {"session": len(target.sessions), "message": len(target.messages)}
    amounts |= {"note": target.notes, "title": target.titles}
    return ", ".join(counted(number, noun) for noun, number in amounts.items() if number) or "a logged prompt"


def _forget_preview(engine: Engine, target: Target, what: str) -> list[str]:
    lines = [f"To be forgotten: {what}, with every copy in forks, history.jsonl and the archive."]
    lines += [f"  {line}" for line in target.preview]
    if len(target.messages) + target.notes + target.titles > len(target.preview):
        lines.append("  …")
    if target.only_copy:
        lines.append("klodmem holds the only copy of some of it.")
    return lines + _other_index_lines(engine)


def _other_index_lines(engine: Engine) -> list[str]:
    return [f"A second index is deleted, and rebuilt when next used: {path}" for path in other_indexes(engine.places)]


def _refuse_leftovers(engine: Engine, options: Namespace, done: str, *, is_in_archive: bool) -> None:
    paths: list[str] = []
    if options.matching:
        paths, _ = engine.view(lambda view: changes.paths_holding(view.snapshot, options.matching), Caller())
    changes.refuse_leftovers(
        done, list(find_damage(engine.places.archive)) if is_in_archive or options.matching else [], paths
    )


def _ignore_data(rule: Ignore) -> dict[str, object]:
    return {name: getattr(rule, name) for name in ("project", "made", "slugs", "keep", "folders")}


def ignore(options: Namespace) -> int:
    engine, terminal = open_engine(wait=_WAIT), Terminal()
    rules, name = engine.policy.rules, options.project or ""
    if options.list:
        lines = [f"{rule.project}  {rule.made}{'  archive kept' if rule.keep else ''}" for rule in rules.ignore]
        listed = [_ignore_data(rule) for rule in rules.ignore]
        return _report(terminal, options, {"rules": listed}, *lines or ["Nothing is ignored."])
    if options.undo:
        return _undo_ignore(engine, terminal, options)
    if not name:
        raise UsageError("Name a project: a folder name, a path or a slug, or . for the current one.")
    engine.index.sync()
    plan, _ = engine.view(lambda view: plan_ignore(view, engine.policy, name, keep=options.keep), caller())
    rule = plan.rule
    if not _agreed(terminal, options, "Ignore it?", _ignore_preview(plan) + _other_index_lines(engine)):
        return 1
    changes.change_rules(engine, lambda rules: changes.add_ignore(rules, rule))
    changes.refuse_leftovers(f"Ignoring {rule.project}.", plan.unplaced, [])
    has_matched = plan.holdings or plan.archived
    fate = "Claude Code's own files still have its text." if has_matched else "The rule matches nothing so far."
    undo = f"To undo: klodmem ignore --undo PROJECT. {_NO_WAY_BACK}"
    return _report(terminal, options, _ignore_data(rule), f"Ignoring {rule.project}. {fate}", undo)


def _ignore_preview(plan: IgnorePlan) -> list[str]:
    lines = [f"To be ignored, with its worktrees and sub-folders: {plan.rule.project}"]
    lines += [f"  {h.folder}: {counted(h.sessions, 'session')}, {counted(h.notes, 'note')}" for h in plan.holdings]
    if not plan.holdings:
        lines.append("  Nothing that is indexed is from there. `klodmem projects` lists what is.")
    if plan.archived:
        fate = "kept" if plan.rule.keep else "deleted too"
        lines.append(f"Its archive of {counted(plan.archived, 'transcript')} is {fate}.")
    return lines


def _undo_ignore(engine: Engine, terminal: Terminal, options: Namespace) -> int:
    undone, _ = engine.view(lambda view: rules_for(engine.policy.rules, view, options.project or ""), caller())
    if not undone:
        raise NotFoundError("No such project is ignored. `klodmem ignore --list` shows those that are.")
    changes.change_rules(engine, lambda rules: changes.without(rules, undone))
    lines = [f"{rule.project} is indexed again." for rule in undone]
    return _report(terminal, options, {"undone": [rule.project for rule in undone]}, *lines, _NO_WAY_BACK)


def archive(options: Namespace) -> int:
    engine, terminal = open_engine(wait=60), Terminal()
    if options.action == "check":
        return _check_archive(engine, terminal, options)
    if options.action not in ("on", "off"):
        raise UsageError(f"`archive` takes on, off or check; not {options.action[:40]!r}.")
    change_setting(engine.places.settings, "archive", options.action == "on")
    if options.action == "off":
        return _report(terminal, options, {"archive": False}, "The archive is off. What it holds stays searchable.")
    engine.index.sync()
    if error := engine.index.indexer.archive_error:
        raise StorageError(f"The archive is on, but behind. {error}")
    count = len(folders(engine.places.archive))
    line = f"The archive is on, and holds {counted(count, 'transcript')}. Back it up: {engine.places.archive}"
    return _report(terminal, options, {"archive": True, "transcripts": count}, line)


def _check_archive(engine: Engine, terminal: Terminal, options: Namespace) -> int:
    check, error = check_archive(engine), engine.index.indexer.archive_error
    lines = [f"Read {counted(check.transcripts, 'archived transcript')}."]
    lines += [f"Mended: {folder}" for folder in check.mended]
    lines += [f"Damaged: {folder}: {problem}" for folder, problem in check.damage.items()]
    if check.damage:
        lines.append("All that can be read stays searchable. Restore those files from a backup.")
        lines.append("To give one up, delete it, and take its name out of the manifest.")
    is_whole = not (check.damage or error)
    _report(terminal, options, {"ok": is_whole, **check._asdict()}, *lines, *filter(None, [error]))
    return 0 if is_whole else 1


def save(options: Namespace) -> int:
    text = operand_text(options.text)
    path = save_note(open_engine().policy, text)
    lines = [f"Saved {path}"]
    if has_unclosed_private(text):
        lines.append("A <private> is never closed, so all that follows it was left out.")
    return _report(Terminal(), options, {"path": path, "ref": f"{path}:1"}, *lines)


def guard(options: Namespace) -> int:
    leaks, terminal = find_leaks(open_engine().policy), Terminal()
    if options.json:
        terminal.json({"ok": not leaks, "leaks": [asdict(leak) for leak in leaks]})
    elif leaks:
        for leak in leaks:
            terminal.say(f"{leak.path}{f':{leak.line}' if leak.line else ''} {leak.reason}")
        terminal.say("Take these out of the commit, or pass --no-verify to git commit if they belong there.")
    return int(bool(leaks))


_RULE_FLAGS = (
    Flag("yes", "do not ask"),
    Flag("list", "list the rules"),
    Flag("undo", "remove a rule; without a name, the latest"),
    JSON,
)
COMMANDS = (
    Command(
        "forget",
        forget,
        "remove a message, range, session or note for good",
        '--matching "Project Osprey"',
        "REF?",
        (Flag("matching", "all that contains this exact text", "TEXT"), *_RULE_FLAGS),
    ),
    Command(
        "ignore",
        ignore,
        "purge a project and keep it out",
        "~/code/client-work",
        "PROJECT?",
        (Flag("keep", "spare its archive"), *_RULE_FLAGS),
    ),
    Command("archive", archive, "turn the archive on or off, or check it", "on", "ACTION"),
    Command("save", save, "save a note; - reads it from standard input", '"Staging needs the VPN"', "TEXT*"),
    Command("guard", guard, "fail if the staged git change holds an index or a private note's lines"),
)
