"""`klodmem forget` and `klodmem ignore`: a preview, a question, the purge, and what is left after it."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from klodmem._answers.engine import Engine
from klodmem._answers.view import View
from klodmem._control import changes, traces
from klodmem._control.forget import rule_for_ref, rule_for_text
from klodmem._control.ignore import IgnorePlan, left_in_archive, plan_ignore, rules_for
from klodmem._control.losses import Losses, SessionLoss, losses_of, unreadable_in
from klodmem._disk.files import printable
from klodmem._errors import NotFoundError, StorageError, UsageError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine
from klodmem._front.cli.control import report
from klodmem._front.cli.terminal import Terminal
from klodmem._front.render.style import counted, day
from klodmem._index.database import other_indexes
from klodmem._keep.policy import Policy
from klodmem._keep.rules import Forget, Ignore
from klodmem._model import Caller
from klodmem._search.refs import handle_of
from klodmem._text.clean import normalize, one_line, squeeze

_WAIT = 15
_SAMPLED = 8  # sessions, up to which some of their messages are shown
_MASK = "[…]"
_NO_WAY_BACK = "Undoing cannot bring back what only the archive or a saved note held."
_ONLY_COPY = "; klodmem holds the only copy"


class _Plan(NamedTuple):
    rule: Forget
    losses: Losses
    preview: list[str]
    files: set[str]  # that will still hold the text
    pointers: list[str]
    was_redacted: bool


def _agreed(engine: Engine, options: Options, question: str, preview: list[str]) -> bool:
    if options.json:
        if not options.yes:
            raise UsageError("With --json nobody is asked, so pass --yes too.")
        return True
    terminal = Terminal()
    others = _listed(
        "A second index is deleted, and rebuilt when next used:", other_indexes(engine.places)
    )
    for line in preview + others:
        terminal.say(line)
    if options.yes or terminal.confirm(question):
        return True
    terminal.say("Nothing was changed.")
    return False


def _close(
    options: Options, data: dict[str, object], lines: list[str], leftovers: list[str]
) -> int:
    """A purge that may have left something in the data folder is no success."""
    if not leftovers:
        return report(options, data, *lines)
    if not options.json:
        report(options, data, *lines)
    raise StorageError(" ".join(["The rule is saved, and searches obey it.", *leftovers]))


def _unreadable(damaged: list[str]) -> list[str]:
    paths = ", ".join(map(printable, unreadable_in(damaged)))
    return (
        [f"These files of the archive cannot be read, and may hold the text: {paths}. Delete them."]
        if paths
        else []
    )


def _listed(heading: str, paths: Iterable[str]) -> list[str]:
    lines = [f"  {printable(path)}" for path in sorted(paths)]
    return [heading, *lines] if lines else []


def _masked(text: str, phrase: str, width: int = 100) -> str:
    """Around the phrase but without it, since it may be a secret."""
    if phrase:
        pattern = r"\s+".join(map(re.escape, normalize(phrase).split()))
        text = re.sub(pattern, _MASK, normalize(text), flags=re.IGNORECASE)
        start = max(text.find(_MASK) - width // 2, 0)
        text = (
            _MASK
            if squeeze(normalize(phrase)) in squeeze(text)
            else "…" * bool(start) + text[start:]
        )
    return one_line(text, width)


def _session_lines(view: View, losses: Losses, options: Options, phrase: str = "") -> Iterator[str]:
    """If an agent runs the command, its transcript gets the output. So only someone who must decide sees any text."""
    sessions = losses.sessions
    for loss in sessions:
        transcript = loss.transcript
        about = [
            view.projects.of(transcript.workspace).name,
            day(transcript.last) if transcript.last else "",
        ]
        name = " · ".join(filter(None, [*about, "" if options.yes else transcript.title]))
        yield f"  {handle_of(view.snapshot, transcript.family)} {_masked(name, phrase, 400)}: {_lost(loss)}"
        if not options.yes and len(sessions) <= _SAMPLED:
            for owner, message in loss.samples.values():
                ref = f"{handle_of(view.snapshot, owner)}:{message.line}"
                yield f"    {ref} {message.form.role} {_masked(message.text, phrase)}"


def _lost(loss: SessionLoss) -> str:
    lost = [counted(len(loss.messages), "message")] if loss.messages else []
    lost += ["its title or branch"] if loss.loses_label else []
    whole = "the whole session, " if loss.is_whole else ""
    return whole + " and ".join(lost) + (_ONLY_COPY if loss.is_only_copy else "")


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


def _rule_data(rule: Forget) -> dict[str, object]:
    return {"id": rule.id, "made": rule.made, "what": rule.what}


def forget(options: Options) -> int:
    engine = open_engine(wait=_WAIT)
    rules = engine.policy.rules
    if options.list:
        lines = [f"{rule.id}  {rule.made}  {rule.what}" for rule in rules.forget] or [
            "Nothing is forgotten."
        ]
        return report(options, {"rules": [_rule_data(rule) for rule in rules.forget]}, *lines)
    if options.undo:
        return _undo_forget(engine, options)
    if (options.ref is None) == (options.matching is None):
        raise UsageError("Give either a REF or --matching TEXT.")
    engine.index.sync()  # what is not indexed yet would be missed, so here being behind is an error and not a notice
    plan, _ = engine.view(lambda view: _plan(view, engine.policy, options), Caller())
    if not _agreed(engine, options, "Forget it?", plan.preview):
        return 1
    changes.add_rule(engine, plan.rule)
    leftovers = _unreadable(plan.losses.damaged) + _paths_left(engine, plan, options.matching)
    lines = [
        f"Forgot {plan.rule.what}."
        + ("" if leftovers else " It is gone from klodmem's data folder.")
    ]
    heading = "The agent's own file, or your note, still has it. klodmem never changes these:"
    lines += _listed(heading, plan.files)
    lines += _listed("These lines link to it, and stay until you remove them:", plan.pointers)
    if plan.was_redacted:
        lines.append(
            "It was redacted as a secret. If a session holds it, a model has seen it, so replace it."
        )
    lines.append(f"To undo: klodmem forget --undo {plan.rule.id}. {_NO_WAY_BACK}")
    data = (
        _rule_data(plan.rule)
        | _loss_data(plan.losses, plan.files)
        | {"redacted": plan.was_redacted}
    )
    return _close(options, data, lines, leftovers)


def _plan(view: View, policy: Policy, options: Options) -> _Plan:
    snapshot, phrase = view.snapshot, options.matching or ""
    rule = (
        rule_for_text(phrase)
        if options.ref is None
        else rule_for_ref(snapshot, options.ref, policy.rules.root)
    )
    rule, losses = losses_of(snapshot, policy, rule)
    amounts, files, redacted = _amounts(losses), losses.files, None
    if phrase:
        redacted = traces.redacted_in(snapshot, policy, phrase)
        files = files | (redacted or set()) | traces.files_holding(snapshot, policy, phrase)
    rule = rule._replace(what=" in ".join(filter(None, ["a text" if phrase else "", amounts])))
    preview = [f"To be forgotten, with every copy: {amounts}."] if amounts else []
    preview += _session_lines(view, losses, options, phrase)
    for note in losses.notes:
        lost = counted(note.lines, "line") if note.lines else "the whole note"
        preview.append(f"  {printable(note.path)}: {lost}{_ONLY_COPY if note.is_only_copy else ''}")
    if redacted is not None:
        preview += _listed(
            "That text was redacted, so klodmem does not show it. It still stands in:", files
        )
    elif not amounts:
        preview.append("No message or note that klodmem shows has that text now.")
    if phrase:
        preview.append(
            "Any trace of it is purged, and later messages that have it, in any letter case, stay out."
        )
    pointers = traces.pointers_to(
        snapshot, {note.path for note in losses.notes if not (note.lines or phrase)}
    )
    return _Plan(rule, losses, preview, files, list(pointers), redacted is not None)


def _amounts(losses: Losses) -> str:
    amounts = {
        "session": sum(loss.is_whole for loss in losses.sessions),
        "message": len({message for loss in losses.sessions for message in loss.messages}),
        "note": len(losses.notes),
        "title": sum(loss.loses_label for loss in losses.sessions),
    }
    return ", ".join(counted(number, noun) for noun, number in amounts.items() if number)


def _paths_left(engine: Engine, plan: _Plan, phrase: str | None) -> list[str]:
    if not phrase:
        return []
    policy, archived = engine.policy, plan.losses.places
    paths, _ = engine.view(
        lambda view: traces.paths_holding(view.snapshot, policy, plan.rule, archived), Caller()
    )
    shown = ", ".join(
        _masked(path, phrase, 1000) if plan.was_redacted else printable(path) for path in paths
    )
    where = f"the index, the archive or {policy.places.ties}"
    return (
        [f"The text is also part of these paths, which klodmem keeps in {where}: {shown}."]
        if paths
        else []
    )


def _undo_forget(engine: Engine, options: Options) -> int:
    name = options.ref or "" if options.matching is None else rule_for_text(options.matching).id
    undone, _ = engine.view(
        lambda view: changes.forget_rules_for(engine.policy.rules, view.snapshot, name), Caller()
    )
    changes.remove_rules(engine, undone)
    lines = [
        f"Undid {rule.id} ({rule.what}). What the files still hold is searchable again."
        for rule in undone
    ]
    return report(options, {"undone": [rule.id for rule in undone]}, *lines, _NO_WAY_BACK)


# Ignoring


def _ignore_data(rule: Ignore) -> dict[str, object]:
    return {name: getattr(rule, name) for name in ("project", "made", "slugs", "keep", "folders")}


def ignore(options: Options) -> int:
    engine = open_engine(wait=_WAIT)
    rules = engine.policy.rules
    if options.list:
        lines = [
            f"{rule.project}  {rule.made}{'  archive kept' if rule.keep else ''}"
            for rule in rules.ignore
        ]
        listed = [_ignore_data(rule) for rule in rules.ignore]
        return report(options, {"rules": listed}, *lines or ["Nothing is ignored."])
    if options.undo:
        return _undo_ignore(engine, options)
    if not options.project:
        raise UsageError(
            "Name a project: a folder name, a path or a slug, or . for the current one."
        )

    def work(view: View) -> tuple[IgnorePlan, list[str], list[str]]:
        plan = plan_ignore(view, engine.policy, options.project, keep=options.keep)
        return plan, _ignore_preview(view, plan, options), _staying(view, plan)

    engine.index.sync()
    (plan, preview, staying), _ = engine.view(work, caller())
    sessions = counted(sum(holding.sessions for holding in plan.holdings), "session")
    if not _agreed(
        engine,
        options,
        f"Ignore {counted(len(plan.holdings), 'folder')}, with {sessions}?",
        preview,
    ):
        return 1
    changes.add_rule(engine, plan.rule)
    has_matched = plan.holdings or plan.archived
    lines = [
        f"Ignoring {plan.rule.project}."
        + ("" if has_matched else " The rule matches nothing so far.")
    ]
    heading = (
        "The agents' own files in these folders still have its text. klodmem never changes them:"
    )
    lines += _listed(heading, {os.path.dirname(path) for path in plan.losses.files}) + staying
    lines.append(
        "To keep it out, klodmem remembers its folders' paths, in rules.json and ties.jsonl."
    )
    lines.append(f"To undo: klodmem ignore --undo PROJECT. {_NO_WAY_BACK}")
    left = (
        "" if options.keep else ", ".join(map(printable, left_in_archive(engine.policy, plan.rule)))
    )
    leftovers = [
        f"These folders of the archive are new or unreadable, and may hold its text: {left}. Delete them."
    ]
    data = _ignore_data(plan.rule) | _loss_data(plan.losses, plan.losses.files)
    return _close(options, data, lines, leftovers if left else [])


def _ignore_preview(view: View, plan: IgnorePlan, options: Options) -> list[str]:
    lines = [f"To be ignored, with its worktrees and sub-folders: {plan.rule.project}"]
    lines += [
        f"  {h.folder}: {counted(h.sessions, 'session')}, {counted(h.notes, 'note')}"
        for h in plan.holdings
    ]
    if not plan.holdings:
        lines.append("  Nothing that is indexed is from there. `klodmem projects` lists what is.")
    lines += [f"  {printable(note.path)}" for note in plan.losses.notes]
    lines += _session_lines(view, plan.losses, options)
    if plan.archived:
        fate = "kept" if plan.rule.keep else "deleted too"
        lines.append(f"Its archive of {counted(plan.archived, 'transcript')} is {fate}.")
    return lines


def _staying(view: View, plan: IgnorePlan) -> list[str]:
    visitors = [
        f"{handle_of(view.snapshot, visitor.family)} in {visitor.cwd}" for visitor in plan.visitors
    ]
    lines = _listed(
        "These sessions began elsewhere but worked on its files, and stay until forgotten:",
        visitors,
    )
    return lines + _listed(
        "Other projects wrote to these notes too, so they stay until you forget them:", plan.shared
    )


def _undo_ignore(engine: Engine, options: Options) -> int:
    undone, _ = engine.view(
        lambda view: rules_for(engine.policy.rules, view, options.project or ""), caller()
    )
    if not undone:
        raise NotFoundError(
            "No such project is ignored. `klodmem ignore --list` shows those that are."
        )
    changes.remove_rules(engine, undone)
    lines = [f"{rule.project} is indexed again." for rule in undone]
    return report(options, {"undone": [rule.project for rule in undone]}, *lines, _NO_WAY_BACK)
