"""`klodmem save` and `klodmem guard`."""

from klodmem._control.guard import find_leaks
from klodmem._front.cli.command import Options
from klodmem._front.cli.context import open_engine, operand_text
from klodmem._front.cli.report import report
from klodmem._front.cli.terminal import Terminal
from klodmem._keep.known_secrets import secret_fingerprint
from klodmem._keep.saved_notes import save_note
from klodmem._text.clean import normalize
from klodmem._text.redact import REDACTED, has_unclosed_private, redact


def save(options: Options) -> int:
    """Save a note, and say what was left out of it."""
    engine = open_engine()
    policy = engine.policy
    text = normalize(operand_text(options.text))
    redacted, secrets = redact(text, is_allowed=policy.rules.allows)
    learnt = policy.secrets.add(secret_fingerprint(s.value) for s in secrets if s.spreads)
    redacted = policy.known_secrets().remove_from(redacted, only_random=True)
    path = save_note(policy, redacted)
    if learnt:
        engine.index.sync()  # Their other copies go at once.

    lines = [f"Saved {path}"]
    if has_unclosed_private(text):
        lines.append("A <private> is never closed, so all that follows it was left out.")
    elif redacted != text:
        lines.append(f"A secret or private text was left out, and {REDACTED} stands in its place.")
    if secrets:
        lines.append(
            "If that was no secret, run `klodmem secrets --allow VALUE` and save it again."
        )
    return report(options, {"path": path, "ref": f"{path}:1"}, *lines)


def guard(options: Options) -> int:
    """Fail if the staged git change holds an index or lines of a note."""
    leaks = find_leaks(open_engine().policy)
    terminal = Terminal()
    if options.json:
        terminal.json({"ok": not leaks, "leaks": [leak._asdict() for leak in leaks]})
    elif leaks:
        for leak in leaks:
            place = f"{leak.path}:{leak.line}" if leak.line else leak.path
            terminal.say(f"{place} {leak.reason}")
        advice = "pass --no-verify to git commit if they belong there"
        terminal.say(f"Take these out of the commit, or {advice}.")
    return 1 if leaks else 0
