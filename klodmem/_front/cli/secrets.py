"""`klodmem secrets`."""

from collections import defaultdict

from klodmem._answers.view import View
from klodmem._control.secrets import Place, Secret, find_secrets
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine
from klodmem._front.cli.terminal import Terminal
from klodmem._front.render.data import timestamp
from klodmem._front.render.style import counted, day, short_path
from klodmem._model import texts
from klodmem._search.request import parse_request

_UNLABELLED = 5  # values that are listed without --all
_LINES = 10  # of one file


def secrets(options: Options) -> int:
    engine, terminal = open_engine(), Terminal()
    request = parse_request({"project": options.project, "since": options.since}, "history")

    def work(view: View) -> list[Secret]:
        workspaces = view.projects.named(request.project) if request.project else None
        return find_secrets(view, engine.policy, request.period, workspaces)

    found, limits = engine.view(work, caller())
    notices = texts(limits)
    if engine.policy.rules.marks:
        notices.append("What you have forgotten or ignored was not looked at.")
    if options.json:
        terminal.json({"secrets": [_data(secret) for secret in found], "notices": notices})
    else:
        for notice in notices:
            terminal.print(terminal.notice(notice))
        _print(terminal, found, lists_all=options.all)
    return 0 if found else 1


def _data(secret: Secret) -> dict[str, object]:
    places = [
        {
            "ref": place.ref or None,
            "file": place.file or None,
            "line": place.line,
            "time": timestamp(place.time),
        }
        for place in secret.places
    ]
    return {"kind": secret.kind, "labelled": secret.is_labelled, "places": places}


def _print(terminal: Terminal, found: list[Secret], *, lists_all: bool) -> None:
    labelled = [secret for secret in found if secret.is_labelled]
    others = found[len(labelled) :]
    if labelled:
        terminal.say(
            f"Redacted: {counted(len(labelled), 'secret')}. The files below still hold the values."
        )
    else:
        terminal.say(
            "Nothing was redacted under a secret's name or prefix. klodmem does not recognise every secret."
        )
    for secret in labelled:
        _print_one(terminal, secret)
    if others:
        terminal.print()
        terminal.say(
            f"Masked only for looking generated, and perhaps harmless: {counted(len(others), 'value')}."
        )
    for secret in others if lists_all else others[:_UNLABELLED]:
        _print_one(terminal, secret)
    if len(others) > _UNLABELLED and not lists_all:
        terminal.say(f"and {len(others) - _UNLABELLED:,} more; add --all")


def _print_one(terminal: Terminal, secret: Secret) -> None:
    """A line for each file, so that it can be cleaned."""
    last = secret.places[-1].time
    when = f" · last on {day(last)}" if last else ""
    terminal.print()
    terminal.say(f"{secret.kind} · {counted(len(secret.places), 'place')}{when}")
    by_file: dict[str, list[Place]] = defaultdict(list)
    for place in secret.places:
        by_file[place.file or place.ref.partition(":")[0]].append(place)
    for first, *others in by_file.values():
        lines = sorted({place.line for place in (first, *others)})
        listed = ", ".join(map(str, lines[:_LINES])) + (", …" if lines[_LINES:] else "")
        where = (
            f"{short_path(first.file, 2000)}:{listed}"
            if first.file
            else "(archived; the agent's file is gone)"
        )
        is_a_note = first.ref.startswith(f"{first.file}:")
        terminal.say(f"{first.ref}  {where}" if first.ref and not is_a_note else where, indent=2)
