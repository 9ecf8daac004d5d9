"""The commands that decide what is kept."""

from argparse import Namespace
from dataclasses import asdict, replace

from klodmem._cli.command import JSON, Command, Flag
from klodmem._cli.context import caller, open_engine, operand_text
from klodmem._cli.terminal import Terminal
from klodmem._config import Places
from klodmem._control import changes
from klodmem._control.forget import Finder, Target
from klodmem._control.guard import find_leaks
from klodmem._errors import NotFoundError, UsageError
from klodmem._render.style import counted, short_path
from klodmem._search.engine import Engine
from klodmem._search.read import browse
from klodmem._search.read.describe import Describer
from klodmem._search.read.refs import parse_ref
from klodmem._store.rules import Forget, Ignore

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
        if options.matching:
            raise UsageError("Rules hold no text, so undo this one by its id. `klodmem forget --list` shows it.")
        undone, _ = engine.view(
            lambda describer: changes.forget_rules_for(rules, describer.snapshot, options.ref or ""), caller()
        )
        changes.change_rules(engine, lambda rules: changes.without(rules, undone))
        lines = [f"Undid {rule.id} ({rule.what}). What the files still hold is searchable again." for rule in undone]
        return _report(terminal, options, {"undone": [rule.id for rule in undone]}, *lines, _NO_WAY_BACK)
    if (options.ref is None) == (options.matching is None):
        raise UsageError("Give either a REF or --matching TEXT.")
    target = _find(engine, options)
    amounts = (
        (len(target.sessions), "session"),
        (len(target.messages), "message"),
        (target.notes, "note"),
        (target.titles, "title"),
    )
    what = ", ".join(counted(number, noun) for number, noun in amounts if number) or "a logged prompt"
    preview = [f"To be forgotten: {what}, with every copy in forks, history.jsonl and the archive."]
    preview += [f"  {line}" for line in target.preview]
    preview += ["  …"] * (len(target.messages) + target.notes + target.titles > len(target.preview))
    preview += ["klodmem holds the only copy of some of it."] * target.only_copy
    if not _agreed(terminal, options, "Forget it for good?", preview):
        return 1
    rule = target.rule(what)
    changes.change_rules(engine, lambda rules: changes.add_forget(rules, rule))
    lines = [f"Forgot {what}. It is gone from klodmem's data folder."]
    if originals := sorted(target.originals):
        more = f" and {len(originals) - 3} more" if len(originals) > 3 else ""
        files = ", ".join(map(short_path, originals[:3])) + more
        lines.append(f"Claude Code's own file, or your note, still has it; klodmem never changes those: {files}")
    lines.append(f"To undo: klodmem forget --undo {rule.id}. {_NO_WAY_BACK}")
    return _report(terminal, options, _rule_data(rule), *lines)


def _find(engine: Engine, options: Namespace) -> Target:
    def work(describer: Describer) -> Target:
        finder = Finder(describer.snapshot, engine.places)
        return finder.by_text(options.matching) if options.ref is None else finder.by_ref(parse_ref(options.ref))

    # What is not indexed yet would be missed, so here being behind is an error and not a notice.
    engine.index.sync()
    return engine.view(work, caller())[0]


def ignore(options: Namespace) -> int:
    engine, terminal = open_engine(wait=_WAIT), Terminal()
    rules, name = engine.policy.rules, options.project or ""
    if options.list:
        lines = [f"{rule.project}  {rule.made}{'  archive kept' * rule.keep}" for rule in rules.ignore]
        return _report(
            terminal, options, {"rules": [asdict(r) for r in rules.ignore]}, *lines or ["Nothing is ignored."]
        )
    if not (name or options.undo):
        raise UsageError("Name a project: a folder name, a path or a slug, or . for the current one.")
    existing, _ = engine.view(lambda describer: changes.ignore_rules_for(rules, describer.projects, name), caller())
    if options.undo:
        if not existing:
            raise NotFoundError("No such project is ignored. `klodmem ignore --list` shows those that are.")
        changes.change_rules(engine, lambda rules: changes.without(rules, existing))
        lines = [f"{rule.project} is indexed again." for rule in existing]
        return _report(terminal, options, {"undone": [rule.project for rule in existing]}, *lines, _NO_WAY_BACK)

    def work(describer: Describer) -> tuple[Ignore, list[str]]:
        try:
            rule, projects = changes.ignore_rule(describer.projects, name, keep=options.keep)
        except UsageError:
            if not existing:
                raise
            return replace(existing[0], keep=options.keep), []
        return rule, [
            f"  {o.project.path or o.project.slug}: {counted(o.sessions, 'session')}, {counted(o.notes, 'note')}"
            for o in browse.projects(describer)
            if o.project in projects
        ]

    (rule, contents), _ = engine.view(work, caller())
    fate = "Its archive is kept." if rule.keep else "Its archive is deleted too."
    if not _agreed(
        terminal,
        options,
        "Ignore it?",
        [f"To be ignored, with its worktrees: {rule.project}", *contents, fate],
    ):
        return 1
    changes.change_rules(engine, lambda rules: changes.add_ignore(rules, rule))
    lines = [f"Ignoring {rule.project}. Claude Code's own files still have its text."]
    return _report(terminal, options, asdict(rule), *lines, f"To undo: klodmem ignore --undo PROJECT. {_NO_WAY_BACK}")


def save(options: Namespace) -> int:
    path = changes.save_note(Places.from_environment(), operand_text(options.text))
    return _report(Terminal(), options, {"path": path, "ref": f"{path}:1"}, f"Saved {path}")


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
    Command("save", save, "save a note; - reads it from standard input", '"Staging needs the VPN"', "TEXT*"),
    Command("guard", guard, "fail if the staged git change holds an index or a private note's lines"),
)
