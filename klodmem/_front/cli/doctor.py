"""`klodmem doctor`."""

from klodmem._control.doctor import examine
from klodmem._errors import SettingsError
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import caller, open_engine, open_terminal
from klodmem._front.cli.terminal import Terminal

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


def doctor(options: Options) -> int:
    """Check the set-up. Exit 1 if a check fails."""
    engine = open_engine()  # This reads no settings yet.
    try:
        terminal = open_terminal(engine)
    except SettingsError:
        terminal = Terminal()  # The error is one of the findings.
    findings = list(examine(engine, caller().folder))
    is_ok = all(finding.level != "fail" for finding in findings)
    if options.json:
        terminal.json({"ok": is_ok, "findings": [finding._asdict() for finding in findings]})
    else:
        for finding in findings:
            terminal.labelled(finding.level, _COLOURS[finding.level], finding.text)
            if finding.fix:
                terminal.labelled("", "", f"fix: {finding.fix}")
    return 0 if is_ok else 1
