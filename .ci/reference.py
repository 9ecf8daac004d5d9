"""Fill the generated regions of docs/reference.md from the code: python .ci/reference.py

A region lies between `<!-- generated: NAME -->` and `<!-- end -->`. tests/test_docs.py fails if
the page is out of date. It needs the extra `browse`, for the browser's keys.
"""

import re
from importlib import import_module
from pathlib import Path

from klodmem._front.browser.painting import KEYS
from klodmem._front.cli.command import JSON
from klodmem._front.cli.parser import flags_of
from klodmem._front.cli.table import COMMANDS
from klodmem._front.cli.tool_flags import meaning_of, search_flags
from klodmem._search.request import ARGUMENTS

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
REGION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)

# `{module:NAME}` stands for that constant of klodmem, and `{module:NAME bytes}` for it as a size.
CONSTANT = re.compile(r"\{([\w.]+):(\w+)( bytes)?\}")
LIMITS = [
    ("`query`, or any other text argument", "{_search.request:QUERY_LIMIT bytes}", "Refused."),
    (
        "Words of one wording",
        "{_search.query:_MAX_TERMS}, of which the {_search.terms:_MAX_TERMS} rarest are searched",
        "The reply says that words were left out.",
    ),
    (
        "A quoted phrase, or `exact`",
        "Checked in the latest {_search.candidates:_REQUIRED} passages that hold its words",
        "Older ones are left out.",
    ),
    ("`also`", "{_search.request:_MAX_WORDINGS} wordings", "Refused."),
    ("`without`", "{_search.query:_MAX_EXCLUDED} words or phrases", "Refused."),
    (
        "A tool's reply",
        "{_front.server.answers:REPLY_LIMIT} characters",
        "It names the `offset` or ref that goes on.",
    ),
    (
        "The sessions of a period, with no `limit`",
        "{_answers.listing:SESSIONS_OF_A_PERIOD}",
        "The rest are counted, and `offset` lists them.",
    ),
    (
        "A line of a session's file",
        "{_agents.reader:LINE_LIMIT bytes}",
        "Skipped without being loaded, and named in `status`.",
    ),
    (
        "An output that Claude Code saved in `tool-results/`",
        "{_agents.reader:LINE_LIMIT bytes}",
        "Its end is skipped, and `status` says so.",
    ),
    (
        "An output of which only the archive's copy is left",
        "About {_text.cut:TOOL_PASSAGE bytes}",
        "Its start, its end and the error lines between are kept.",
    ),
    ("A Markdown file", "{_keep.saved_notes:SIZE_LIMIT bytes}", "Skipped, and named in `status`."),
    ("The text of `forget --matching`", "{_control.forget:LONGEST_PHRASE} characters", "Refused."),
    (
        "What Claude Code loads of `MEMORY.md`",
        "{_answers.memory_check:LOADED_LINES} lines or "
        "{_answers.memory_check:LOADED_CHARACTERS} characters",
        "`memory check` reports `too_long`.",
    ),
    (
        "The files of a project, in `memory check`",
        "{_answers.project_files:_MOST_FILES}",
        "No file is reported as missing.",
    ),
]


def table(headings, rows):
    """Return a Markdown table."""
    lines = [f"| {' | '.join(headings)} |", "|" + "---|" * len(headings)]
    for row in rows:
        cells = [cell.replace("|", "\\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def sentence(text):
    """Return a line of the help as a sentence."""
    escaped = text.replace("*", "\\*").replace("~", "\\~")
    return escaped[0].upper() + escaped[1:] + "."


def commands():
    """Return a table of the everyday commands, and one of the others."""
    everyday = [row for each in COMMANDS if each.is_everyday for row in command_rows(each)]
    others = [row for each in COMMANDS if not each.is_everyday for row in command_rows(each)]
    without_json = ", ".join(f"`{each.name}`" for each in COMMANDS if JSON not in each.flags)
    sections = [
        table(["Everyday command", "With", "Does"], everyday),
        table(["Other command", "With", "Does"], others),
        f"All commands take `--json`, except {without_json}.\n",
    ]
    return "\n".join(sections)


def command_rows(command):
    """Yield a row for a command, and one for each of its actions and flags."""
    yield f"`{command.usage.removeprefix('klodmem ')}`", "", sentence(command.summary)
    for action, meaning in command.actions.items():
        yield "", f"`{action}`", sentence(meaning)
    shared = [f"`--{flag.name}`" for flag in flags_of(command) if flag not in command.flags]
    if shared:
        yield "", ", ".join(shared), "See [search arguments](#search-arguments)."
    for flag in command.flags:
        if flag is not JSON:
            yield "", f"`{flag.usage}`", sentence(flag.help)


def arguments():
    """Return the table of the tools' arguments, each with its flag."""
    flags = {flag.name: f"`{flag.usage}`" for flag in search_flags()}
    rows = []
    for argument in ARGUMENTS:
        corpus = "both" if len(argument.corpora) > 1 else argument.corpora[0]
        row = [
            f"`{argument.name}`",
            argument.schema["type"],
            corpus,
            flags.get(argument.name, ""),
            sentence(meaning_of(argument)),
        ]
        rows.append(row)
    return table(["Argument", "Type", "Tools", "Flag", "Meaning"], rows)


def keys():
    """Return the table of the browser's keys."""
    return table(["Key", "Does"], KEYS.items())


def limits():
    """Return the table of limits, with the values that the code has."""
    rows = [(what, CONSTANT.sub(constant, limit), beyond) for what, limit, beyond in LIMITS]
    return table(["What", "Limit", "Past it"], rows)


def constant(placeholder):
    """Return the value that a match of `CONSTANT` stands for."""
    module, name, is_size = placeholder.groups()
    value = getattr(import_module(f"klodmem.{module}"), name)
    if not is_size:
        return f"{value:,}"
    if value >= 1 << 20:
        return f"{value / (1 << 20):g} MB"
    return f"{value / (1 << 10):g} KB"


GENERATORS = {"commands": commands, "arguments": arguments, "keys": keys, "limits": limits}


def regenerated(page):
    """Return the page with each of its regions made afresh."""

    def fill(region):
        start, name, end = region.groups()
        return f"{start}\n{GENERATORS[name]()}\n{end}"

    return REGION.sub(fill, page)


if __name__ == "__main__":
    PAGE.write_text(regenerated(PAGE.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
