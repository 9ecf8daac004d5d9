"""`klodmem forget` and `klodmem ignore`: a preview, a question, the purge, and what is left."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from klodmem._answers.engine import Engine
from klodmem._answers.view import View
from klodmem._control import changes, traces
from klodmem._control.archive import archive_of
from klodmem._control.forget import rule_for_ref, rule_for_text, rule_for_vanished
from klodmem._control.ignore import IgnorePlan, left_in_archive, plan_ignore, rules_for
from klodmem._control.losses import Losses, NoteLoss, SessionLoss, losses_of, unreadable_files
from klodmem._disk.files import printable
from klodmem._errors import NotFoundError, StorageError, UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine
from klodmem._front.cli.report import report
from klodmem._front.cli.terminal import Terminal
from klodmem._front.render.style import counted, day
from klodmem._index.database import other_indexes
from klodmem._keep.archive import layout
from klodmem._keep.archive.moving import shared_rules
from klodmem._keep.policy import Policy
from klodmem._keep.rules import Forget, Ignore, Rules, merge_rules
from klodmem._model import Caller
from klodmem._text.clean import normalize, one_line, squeeze
from klodmem._text.quoting import quote

_WAIT_SECONDS = 15
_MOST_SAMPLED = 8  # sessions, up to which some of their messages are shown
_MASK = "[…]"
_NO_WAY_BACK = "Undoing cannot bring back what only the archive or a saved note held."
_ONLY_COPY = "; klodmem holds the only copy"


# What both commands share


def _ask(engine: Engine, options: Options, question: str, preview: list[str]) -> bool:
    """Show a preview, and tell whether the user agrees."""
    if options.json:
        if not options.yes:
            raise UsageError("With --json nobody is asked, so pass --yes too.")
        return True
    terminal = Terminal()
    heading = "A second index is deleted, and rebuilt when next used:"
    for line in preview + _listed(heading, other_indexes(engine.places)):
        terminal.say(line)
    if options.yes or terminal.confirm(question):
        return True
    terminal.say("Nothing was changed.")
    return False


def _finish(
    options: Options, data: dict[str, object], lines: list[str], leftovers: list[str]
) -> int:
    """Report a purge. One that may have left something in klodmem's folders is no success."""
    if not leftovers:
        return report(options, data, *lines)
    if not options.json:
        report(options, data, *lines)
    raise StorageError(" ".join(["The rule is saved, and searches obey it.", *leftovers]))


def _archive_not_reached(engine: Engine) -> list[str]:
    """Say why a purge could not reach all of the archive."""
    archive = archive_of(engine.policy)
    reasons = []
    if archive.write_to != archive.folder:
        reasons.append(f"{archive.folder} is away or read-only. It is purged once it is back.")
    if engine.index.indexer.archive_error:
        reasons.append(f"The archive is not purged yet. {engine.index.indexer.archive_error}")
    for machine in layout.machines(archive):
        if machine.is_newer:
            reasons.append(f"{machine.path} is in a newer format. Its own machine purges it.")
    return reasons


def _all_rules(engine: Engine) -> Rules:
    """Return the rules, with any that only the archive has so far, such as another machine's."""
    shared = shared_rules(archive_of(engine.policy))
    stored = merge_rules([engine.policy.rules.stored, shared])
    return engine.policy.with_rules(stored).rules


def _listed(heading: str, paths: Iterable[str]) -> list[str]:
    """Return a heading with some paths under it; nothing if there are none."""
    lines = [f"  {printable(path)}" for path in sorted(paths)]
    return [heading, *lines] if lines else []


def _masked(text: str, phrase: str, width: int = 100) -> str:
    """Return one line of a text from around a phrase, but without it, since it may be a secret."""
    if not phrase:
        return one_line(text, width)
    phrase = normalize(phrase)
    pattern = r"\s+".join(map(re.escape, phrase.split()))
    text = re.sub(pattern, _MASK, normalize(text), flags=re.IGNORECASE)
    if squeeze(phrase) in squeeze(text):
        return _MASK  # It is there in a case that the pattern does not match.
    start = text.find(_MASK) - width // 2
    if start > 0:
        text = "…" + text[start:]
    return one_line(text, width)


def _session_lines(
    view: View, policy: Policy, losses: Losses, options: Options, phrase: str = ""
) -> Iterator[str]:
    """Yield a line for each session, and for someone who must decide, some of the text.

    If an agent runs the command with `--yes`, any text shown would reach its transcript.
    """
    secrets = policy.known_secrets()
    sessions = losses.sessions
    for loss in sessions:
        transcript = loss.transcript
        facts = [view.projects.of(transcript.workspace).name]
        if transcript.last:
            facts.append(day(transcript.last))
        if transcript.title and not options.yes:
            facts.append(secrets.remove_from(transcript.title))
        about = _masked(" · ".join(filter(None, facts)), phrase, 400)
        yield f"  {view.handle(transcript.family)} {about}: {_what_goes(loss)}"
        if options.yes or len(sessions) > _MOST_SAMPLED:
            continue
        for name, message in loss.samples.values():
            text = _masked(secrets.remove_from(message.text), phrase)
            yield f"    {view.handle(name)}:{message.line} {message.form.role} {text}"


def _what_goes(loss: SessionLoss) -> str:
    """Say what one session loses, and whether another copy is left."""
    parts = []
    if loss.messages:
        parts.append(counted(len(loss.messages), "message"))
    if loss.loses_label:
        parts.append("its title or branch")
    text = " and ".join(parts)
    if loss.is_whole:
        text = f"the whole session, {text}"
    if loss.holders:
        holders = ", ".join(sorted(loss.holders))
        text += f"; the only copy that klodmem sees, though {holders} may still have its file"
    elif loss.is_only_copy:
        text += _ONLY_COPY
    return text


def _unread_originals(losses: Losses) -> list[str]:
    """Name the machines and agents whose files are not read here, and may have the text."""
    holders = {holder for loss in losses.sessions for holder in loss.holders}
    return _listed("These may still have the agent's own file, which is not read here:", holders)


def _note_line(note: NoteLoss) -> str:
    """Say what one note loses."""
    text = counted(note.lines, "line") if note.lines else "the whole note"
    if note.is_only_copy:
        text += _ONLY_COPY
    return f"  {printable(note.path)}: {text}"


def _loss_data(losses: Losses, files: Iterable[str]) -> dict[str, object]:
    sessions = [
        {
            "session": loss.transcript.session,
            "messages": len(loss.messages),
            "only_copy": loss.is_only_copy,
        }
        for loss in losses.sessions
    ]
    return {"sessions": sessions, "files": sorted(map(printable, files))}


# Forgetting


class _ForgetPlan(NamedTuple):
    rule: Forget
    losses: Losses
    preview: list[str]
    files: set[str]  # that will still hold the text
    pointers: list[str]  # lines that link to a forgotten note
    was_redacted: bool


def forget(options: Options) -> int:
    """Forget what a ref names, a phrase, or what is hidden; or list or undo such rules."""
    engine = open_engine(wait=_WAIT_SECONDS)
    if options.list:
        rules = _all_rules(engine).forget
        lines = [f"{rule.id}  {rule.made}  {rule.what}" for rule in rules]
        data: dict[str, object] = {"rules": [_rule_data(rule) for rule in rules]}
        return report(options, data, *(lines or ["Nothing is forgotten."]))
    if options.undo:
        return _undo_forget(engine, options)
    targets = [options.ref is not None, options.matching is not None, bool(options.vanished)]
    if sum(targets) != 1:
        raise UsageError("Give either a REF or --matching TEXT, or --vanished.")

    # What is not indexed yet would be missed, so here being behind is an error and not a notice.
    engine.index.sync()
    plan, _ = engine.view(lambda view: _plan_forget(view, engine.policy, options), Caller())
    if not _ask(engine, options, "Forget it?", plan.preview):
        return 1
    changes.add_rule(engine, plan.rule)
    return _report_forgetting(engine, plan, options)


def _rule_data(rule: Forget) -> dict[str, object]:
    return {"id": rule.id, "made": rule.made, "what": rule.what}


def _plan_forget(view: View, policy: Policy, options: Options) -> _ForgetPlan:
    """Make the rule that the options ask for, and its preview."""
    snapshot = view.snapshot
    if options.vanished:
        rule = rule_for_vanished(snapshot, policy)
    elif options.ref is not None:
        rule = rule_for_ref(snapshot, options.ref, policy.rules.root)
    else:
        rule = rule_for_text(options.matching)
    rule, losses = losses_of(snapshot, policy, rule)

    amounts = _amounts(losses)
    preview = [f"To be forgotten, with every copy: {amounts}."] if amounts else []
    preview += _session_lines(view, policy, losses, options, options.matching or "")
    preview += map(_note_line, losses.notes)
    plan = _ForgetPlan(rule._replace(what=amounts), losses, preview, losses.files, [], False)
    if options.matching:
        return _with_traces_of_phrase(plan, view, policy, options.matching)
    whole_notes = {note.path for note in losses.notes if not note.lines}
    return plan._replace(pointers=list(traces.pointers_to(snapshot, whole_notes)))


def _with_traces_of_phrase(
    plan: _ForgetPlan, view: View, policy: Policy, phrase: str
) -> _ForgetPlan:
    """Add to a plan the files that hold its phrase, also where the index does not show it."""
    amounts = plan.rule.what
    redacted_in = traces.redacted_in(view.snapshot, policy, phrase)
    files = plan.files | traces.files_holding(view.snapshot, policy, phrase)
    preview = list(plan.preview)
    if redacted_in is not None:
        files |= redacted_in
        heading = "That text was redacted, so klodmem does not show it. It still stands in:"
        preview += _listed(heading, files)
    elif not amounts:
        preview.append("No message or note that klodmem shows has that text now.")
    preview.append(
        "Any trace of it is purged, and later messages that have it, in any letter case, stay out."
    )
    return plan._replace(
        rule=plan.rule._replace(what=f"a text in {amounts}" if amounts else "a text"),
        preview=preview,
        files=files,
        was_redacted=redacted_in is not None,
    )


def _amounts(losses: Losses) -> str:
    """Sum up what goes, as in "1 session, 12 messages"."""
    amounts = {
        "session": sum(loss.is_whole for loss in losses.sessions),
        "message": len({message for loss in losses.sessions for message in loss.messages}),
        "note": len(losses.notes),
        "title": sum(loss.loses_label for loss in losses.sessions),
    }
    return ", ".join(counted(number, noun) for noun, number in amounts.items() if number)


def _report_forgetting(engine: Engine, plan: _ForgetPlan, options: Options) -> int:
    """Say what was forgotten and where it still stands, and return the exit status."""
    leftovers = _leftovers(engine, plan, options.matching or "")
    lines = [f"Forgot {plan.rule.what}."]
    if not leftovers:
        lines[0] += " It is gone from klodmem's data folder and archive."
    heading = "The agent's own file, or your note, still has it. klodmem never changes these:"
    lines += _listed(heading, plan.files)
    lines += _unread_originals(plan.losses)
    lines += _listed("These lines link to it, and stay until you remove them:", plan.pointers)
    if plan.was_redacted:
        advice = "If a session holds it, a model has seen it, so replace it."
        lines.append(f"It was redacted as a secret. {advice}")
    lines.append(f"To undo: klodmem forget --undo {plan.rule.id}. {_NO_WAY_BACK}")

    data = _rule_data(plan.rule) | _loss_data(plan.losses, plan.files)
    return _finish(options, data | {"redacted": plan.was_redacted}, lines, leftovers)


def _leftovers(engine: Engine, plan: _ForgetPlan, phrase: str) -> list[str]:
    """Say where in klodmem's own folders the text may still be."""
    policy = engine.policy
    leftovers = _archive_not_reached(engine)
    unreadable = ", ".join(map(printable, unreadable_files(policy)))
    if unreadable:
        problem = "These files of the archive cannot be read, and may hold the text"
        leftovers.append(f"{problem}: {unreadable}. Unless they are being synced, delete them.")
    saved = [note.path for note in plan.losses.notes if note.is_only_copy]
    beside = ", ".join(map(printable, traces.left_beside_saved_notes(policy, phrase, saved)))
    if beside:
        problem = "These files beside your saved notes are not klodmem's, and still have it"
        leftovers.append(f"{problem}: {beside}.")
    if phrase:
        leftovers += _paths_left(engine, plan, phrase)
    return leftovers


def _paths_left(engine: Engine, plan: _ForgetPlan, phrase: str) -> list[str]:
    """Name the stored paths that a forgotten phrase is a part of."""

    def find(view: View) -> list[str]:
        in_archive = plan.losses.paths_in_archive
        return traces.paths_holding(view.snapshot, engine.policy, plan.rule, in_archive)

    paths, _ = engine.view(find, Caller())
    if not paths:
        return []
    if plan.was_redacted:
        paths = [_masked(path, phrase, 1000) for path in paths]
    where = f"the index, the archive or {engine.places.ties}"
    shown = ", ".join(map(printable, paths))
    return [f"The text is also part of these paths, which klodmem keeps in {where}: {shown}."]


def _undo_forget(engine: Engine, options: Options) -> int:
    """Take back the rule that an id, a ref or a phrase names, or else the latest."""
    name = options.ref or ""
    if options.matching is not None:
        name = rule_for_text(options.matching).id

    def find(view: View) -> list[Forget]:
        return changes.forget_rules_named(engine.policy, view.snapshot, name)

    rules, _ = engine.view(find, Caller())
    changes.undo_rules(engine, rules)
    outcome = "What the files still hold is searchable again."
    lines = [f"Undid {rule.id} ({rule.what}). {outcome}" for rule in rules]
    return report(options, {"undone": [rule.id for rule in rules]}, *lines, _NO_WAY_BACK)


# Ignoring


def ignore(options: Options) -> int:
    """Purge a project and keep it out; or list or undo such rules."""
    engine = open_engine(wait=_WAIT_SECONDS)
    if options.list:
        return _list_ignored(engine, options)
    if options.undo:
        return _undo_ignore(engine, options)
    if not options.project:
        forms = "a folder name, a path or a slug, or . for the current one"
        raise UsageError(f"Name a project: {forms}.")

    def make_plan(view: View) -> tuple[IgnorePlan, list[str], list[str]]:
        plan = plan_ignore(view, engine.policy, options.project, keep=options.keep)
        return plan, _ignore_preview(view, engine.policy, plan, options), _what_stays(view, plan)

    engine.index.sync()
    (plan, preview, staying), _ = engine.view(make_plan, caller())
    sessions = counted(sum(count.sessions for count in plan.counts), "session")
    question = f"Ignore {counted(len(plan.counts), 'folder')}, with {sessions}?"
    if not _ask(engine, options, question, preview):
        return 1
    changes.add_rule(engine, plan.rule)
    return _report_ignoring(engine, plan, staying, options)


def _ignore_data(rule: Ignore) -> dict[str, object]:
    names = "project", "made", "slugs", "keep", "folders", "remotes"
    return {name: getattr(rule, name) for name in names}


def _list_ignored(engine: Engine, options: Options) -> int:
    """Print the ignored projects."""
    rules = _all_rules(engine).ignore
    lines = []
    for rule in rules:
        lines.append(f"{rule.project}  {rule.made}" + ("  archive kept" if rule.keep else ""))
    data: dict[str, object] = {"rules": [_ignore_data(rule) for rule in rules]}
    return report(options, data, *(lines or ["Nothing is ignored."]))


def _ignore_preview(view: View, policy: Policy, plan: IgnorePlan, options: Options) -> list[str]:
    """Return the lines that name every folder, note and session that would go."""
    lines = [f"To be ignored, with its worktrees and sub-folders: {plan.rule.project}"]
    lines += [f"  and every clone of {remote}, on any machine" for remote in plan.rule.remotes]
    for count in plan.counts:
        amounts = f"{counted(count.sessions, 'session')}, {counted(count.notes, 'note')}"
        lines.append(f"  {count.folder}: {amounts}")
    if not plan.counts:
        lines.append("  Nothing that is indexed is from there. `klodmem projects` lists what is.")
    lines += [f"  {printable(note.path)}" for note in plan.losses.notes]
    lines += _session_lines(view, policy, plan.losses, options)
    if plan.archived:
        fate = "kept" if plan.rule.keep else "deleted too"
        lines.append(f"Its archive of {counted(plan.archived, 'transcript')} is {fate}.")
    return lines


def _what_stays(view: View, plan: IgnorePlan) -> list[str]:
    """Return the lines that name what touches the project and is not removed."""
    visitors = [f"{view.handle(visitor.family)} in {visitor.cwd}" for visitor in plan.visitors]
    heading = "These sessions began elsewhere but worked on its files, and stay until forgotten:"
    lines = _listed(heading, visitors)
    heading = "Other projects wrote to these notes too, so they stay until you forget them:"
    return lines + _listed(heading, plan.shared)


def _report_ignoring(engine: Engine, plan: IgnorePlan, staying: list[str], options: Options) -> int:
    """Say what is ignored and what is left of it, and return the exit status."""
    lines = [f"Ignoring {plan.rule.project}."]
    if not (plan.counts or plan.archived):
        lines[0] += " The rule matches nothing so far."
    heading = (
        "The agents' own files in these folders still have its text. klodmem never changes them:"
    )
    lines += _listed(heading, {os.path.dirname(path) for path in plan.losses.files})
    lines += _unread_originals(plan.losses)
    lines += staying
    lines.append(
        "To keep it out, klodmem remembers its folders' paths, in rules.json and ties.jsonl."
    )
    lines.append(f"To undo: klodmem ignore --undo {quote(options.project)}. {_NO_WAY_BACK}")

    leftovers = []
    if not options.keep:
        leftovers = _archive_not_reached(engine)
        left = ", ".join(map(printable, left_in_archive(engine.policy, plan.rule)))
        if left:
            problem = "These folders of the archive are new or unreadable, and may hold its text"
            leftovers.append(f"{problem}: {left}. Delete them.")
    data = _ignore_data(plan.rule) | _loss_data(plan.losses, plan.losses.files)
    return _finish(options, data, lines, leftovers)


def _undo_ignore(engine: Engine, options: Options) -> int:
    """Take back the rules for a project, or else the latest."""

    def find(view: View) -> list[Ignore]:
        return rules_for(engine.policy.rules, view, options.project or "")

    rules, _ = engine.view(find, caller())
    if not rules:
        advice = "`klodmem ignore --list` shows those that are."
        raise NotFoundError(f"No such project is ignored. {advice}")
    changes.undo_rules(engine, rules)
    lines = [f"{rule.project} is indexed again." for rule in rules]
    return report(options, {"undone": [rule.project for rule in rules]}, *lines, _NO_WAY_BACK)
