"""The findings of `memory check` as text."""

import os
from collections import Counter
from collections.abc import Sequence

from klodmem._answers.memory_check import NoteFinding, Problem
from klodmem._front.render.style import Style, counted, fitting
from klodmem._model import Notice, texts
from klodmem._text.clean import one_line

_FRAME = 1_000  # characters for the first line, the notices and the hint


def summary_of(findings: Sequence[NoteFinding]) -> str:
    """Return a sentence that counts the findings of each kind."""
    if not findings:
        return "Nothing wrong was found in the notes."
    kinds = Counter(finding.kind for finding in findings)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
    return f"{counted(len(findings), 'finding')}: {counts}."


def render_findings(
    findings: Sequence[NoteFinding],
    notices: Sequence[Notice],
    *,
    offset: int,
    limit: int,
) -> str:
    """Return a page of findings for a model. A limit of 0 gives as many as fit."""
    style = Style()
    asked_for = findings[offset : offset + limit] if limit else findings[offset:]
    blocks = []
    previous_folder = ""
    for finding in asked_for:
        folder = os.path.dirname(finding.path)
        block = _finding_line(finding)
        if folder != previous_folder:
            block = f"{style.heading(one_line(folder, 1000))}\n{block}"
        blocks.append(block)
        previous_folder = folder
    blocks = fitting(blocks, style.budget - _FRAME)

    lines = [summary_of(findings), *map(style.notice, texts(notices)), *blocks]
    if offset + len(blocks) < len(findings):
        lines.append(f"More: {style.argument('offset', offset + len(blocks))}")
    if findings:
        lines.append("klodmem edits no note. Read each file before you change it.")
    return "\n".join(lines)


def _finding_line(finding: NoteFinding) -> str:
    """Return a finding as one line below the heading of its folder."""
    line = f"{finding.kind} {os.path.basename(finding.path)}:{finding.line} {finding.fix}"
    if finding.kind is Problem.SHARED:
        line += f" Also in {finding.other}"
    return one_line(line, 2000)
