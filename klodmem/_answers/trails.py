"""Following a failure through the later runs, up to the first that no longer showed it."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import chain, islice, takewhile
from typing import NamedTuple

from klodmem._answers.view import View
from klodmem._disk.projects import base_name
from klodmem._model import CALLS, COMMANDS, FAILURES, PROMPTS, Form, Passage
from klodmem._search.changes import whole_text
from klodmem._search.topics import topic_words
from klodmem._text import shell
from klodmem._text.causes import Symptom, has_signature, specific_words, symptom_of
from klodmem._text.failures import SYSTEM_ERROR
from klodmem._text.shell import Invocation

_AHEAD = 400  # calls and messages that are read after a failure
_FOLLOWED = CALLS | PROMPTS | {Form.REPLY}
_SOON = 3  # calls within which a similar command counts as the same one, corrected
_NEAR = 8  # and within which another check tells of an error that names no test and no line
_SIMILAR = 0.6  # the share of words that it has in common
_SUITE = re.compile(r"integration|e2e|acceptance|bench")  # which a plain test run leaves out
_NO_TRIAL = frozenset({"--abort", "--collect-only", "-DskipTests"})


class Retry(Enum):
    SAME = auto()  # or its continuation, as in `git rebase --continue`
    CORRECTED = auto()
    LIKELY = (
        auto()
    )  # a check that seems to include what failed, as `make test` does a build; or a filtered one


class Trail(NamedTuple):
    """What became of a failure."""

    failure: Passage
    symptom: Symptom
    last_seen: Passage  # the last result that showed it
    vain_tries: int = 0  # how often it was still there after a change
    between: Sequence[Passage] = ()  # the calls and messages since it was last seen
    retry: Retry | None = None  # how a later run showed that it was gone, if one did
    run: Passage | None = None
    has_passed: bool = False  # whether that run went well, rather than fail on something else

    @property
    def advice(self) -> Passage | None:
        """The last thing that the user said meanwhile, beyond "go on"."""
        return next(
            (
                row
                for row in reversed(self.between)
                if row.form in PROMPTS and topic_words(row.text)
            ),
            None,
        )


def later(view: View, start: Passage) -> Iterator[Passage]:
    """The calls and messages that follow, also in the session that carried this one on."""
    snapshot = view.snapshot
    successor = snapshot.transcripts[start.owner].successor
    continued = (
        [t for t in snapshot.transcripts.in_session(successor) if not t.parent] if successor else []
    )
    streams = [snapshot.after(start.id + 1, _FOLLOWED)]
    streams += [
        (row for row in snapshot.rows_from(t, 0, _FOLLOWED) if row.time > start.time)
        for t in continued[:1]
    ]
    past = takewhile(lambda row: row.id < view.asking.end_of(row.owner), chain(*streams))
    return islice((row for row in past if not row.part), _AHEAD)


def _result_of(view: View, call: Passage) -> Passage | None:
    """None if it never ran, or never ended. A command in the background first gives only a receipt."""
    result = view.snapshot.partner(call)
    if result and result.form is Form.DUMP and call.form in COMMANDS:
        results = islice(view.snapshot.after(result.id, (Form.OUTPUT, Form.ERROR)), _AHEAD)
        return next((row for row in results if row.link == call.link), None)
    return None if result is None or result.form in (Form.NOTICE, Form.REFUSAL) else result


def follow(view: View, failure: Passage, symptom: Symptom) -> Trail:
    """Only the same command passing is final. Any other sign is withdrawn if the symptom comes back."""
    trail, failed = Trail(failure, symptom, failure), view.snapshot.partner(failure)
    if failed is None or failure.form is not Form.ERROR:
        return trail
    between: list[Passage] = []
    for row in later(view, failure):
        calls = sum(other.form in CALLS for other in between)
        retry = _retry_of(failed, symptom, row, calls) if row.form in CALLS else None
        result = _result_of(view, row) if retry else None
        if retry is None or result is None:
            between.append(row)
            continue
        if result.form is not Form.ERROR:
            trail = _passed(view, trail, between, row, retry)
            if retry is not Retry.LIKELY:
                return trail
        elif has_signature(output := whole_text(view.snapshot, result), symptom.signature):
            was_tried = any(
                is_change(view, other) and _may_bear_on(other, symptom) for other in between
            )
            trail, between = Trail(failure, symptom, result, trail.vain_tries + was_tried), []
            continue
        elif not trail.retry:
            was_changed = any(is_change(view, other) for other in (*between, row))
            is_hidden = (
                not symptom.file and symptom_of(output).file
            )  # by code that does not compile
            if retry is Retry.CORRECTED or (was_changed and not is_hidden):
                trail = trail._replace(between=tuple(between), retry=retry, run=row)
        between.append(row)
    return trail if trail.retry else trail._replace(between=tuple(between))


def _passed(view: View, trail: Trail, between: list[Passage], run: Passage, retry: Retry) -> Trail:
    """If an earlier run was already free of the symptom, what changed since then is no part of the fix."""
    if trail.has_passed:
        return trail if retry is Retry.LIKELY else trail._replace(retry=Retry.SAME)
    if retry is Retry.LIKELY and not any(is_change(view, row) for row in (*between, run)):
        return trail
    if trail.run and not _only_swapped_it(
        view, trail, trail.run, between[len(trail.between) + 1 :]
    ):
        return trail._replace(retry=retry, run=run, has_passed=True)
    return trail._replace(between=tuple(between), retry=retry, run=run, has_passed=True)


def _only_swapped_it(view: View, trail: Trail, run: Passage, since: list[Passage]) -> bool:
    """Whether the run failed in nearly the same words, and a later change put back the words that differed."""
    line = trail.symptom.signature
    next_line = symptom_of(whole_text(view.snapshot, _result_of(view, run) or run), line).signature
    differing = specific_words(line) - specific_words(next_line)
    is_alike = len(differing) <= len(specific_words(line)) / 2
    return is_alike and any(
        differing & specific_words(_added_by(row)) for row in since if is_change(view, row)
    )


def _added_by(change: Passage) -> str:
    return "\n".join(line for line in change.text.split("\n") if not line.startswith(("- ", "  ")))


def is_change(view: View, row: Passage) -> bool:
    is_active = row.form is Form.EDIT or (
        row.form in COMMANDS and shell.may_change(shell.command_of(row))
    )
    return is_active and (view.snapshot.partner(row) or row).form not in FAILURES


def _may_bear_on(change: Passage, symptom: Symptom) -> bool:
    return not (symptom.file and change.file) or is_in_named_file(change, symptom)


def is_in_named_file(change: Passage, symptom: Symptom) -> bool:
    """A command counts if it names the file, since a script may change it."""
    if change.file or not symptom.file:
        return bool(symptom.file) and base_name(change.file) == symptom.file
    return symptom.file in shell.command_of(change)


def _retry_of(
    failed: Passage, symptom: Symptom, later: Passage, calls_between: int
) -> Retry | None:
    """Whether a later call puts the failure to the test again."""
    if failed.form not in COMMANDS or later.form not in COMMANDS:
        is_same = later.file == failed.file if failed.file else later.text == failed.text
        return Retry.SAME if is_same and later.form is failed.form else None
    suspects, again = _suspects(_working_steps(failed), symptom), _working_steps(later)
    pairs = [(suspect, step) for suspect in suspects for step in again]
    if (symptom.file or symptom.is_test) and _runs_on_other_code(again, suspects):
        return None
    is_repeated = any(step.words == suspect.words for suspect, step in pairs)
    if is_repeated and shell.settings(shell.command_of(later)) - shell.settings(
        shell.command_of(failed)
    ):
        return Retry.CORRECTED
    if is_repeated or any(_continues(step, suspect) for suspect, step in pairs):
        return Retry.LIKELY if _output_filters(later) - _output_filters(failed) else Retry.SAME
    is_included = any(_includes(step, suspect, symptom) for suspect, step in pairs)
    if symptom.file or symptom.is_test:
        return Retry.LIKELY if is_included else None
    if calls_between < _SOON and any(_corrects(step, suspect, symptom) for suspect, step in pairs):
        return Retry.CORRECTED
    is_of_the_code = not re.search(SYSTEM_ERROR, symptom.line)
    return Retry.LIKELY if is_included and is_of_the_code and calls_between < _NEAR else None


def _working_steps(call: Passage) -> list[Invocation]:
    """Without what only filters the output, or looks around."""
    steps = shell.working_invocations(shell.command_of(call))
    steps = [step for step in steps if _NO_TRIAL.isdisjoint(step.words)]
    return [step for step in steps if not step.only_looks] or [
        step for step in steps if not step.is_piped
    ]


def _runs_on_other_code(later: list[Invocation], failed: list[Invocation]) -> bool:
    folders = {base_name(step.folder) for step in later[-1:] + failed[-1:] if step.folder}
    return len(folders) > 1 or any(step.operands[:1] == ["stash"] for step in later)


def _output_filters(call: Passage) -> set[str]:
    """Those that may drop the very line that tells of a failure."""
    steps = shell.working_invocations(shell.command_of(call))
    filters = {
        " ".join(step.words)
        for step in steps
        if step.is_piped and step.program not in ("head", "tail", "tee")
    }
    return filters | {"/dev/null" for step in steps if step.check and "/dev/null" in step.redirects}


def _suspects(steps: list[Invocation], symptom: Symptom) -> list[Invocation]:
    """Which steps of a command line may have been the one that failed."""
    checks = [step for step in steps if step.check]
    if symptom.is_test:
        return [step for step in checks if step.check in ("test", "all")] or steps[-1:]
    if symptom.file:
        return [step for step in checks if step.check == "lint"] or checks or steps[-1:]
    return steps[-1:]


def _continues(later: Invocation, failed: Invocation) -> bool:
    if later.program != failed.program:
        return False
    if "--continue" in later.words:
        return failed.operands[:1] in (later.operands[:1], ["pull"])
    return failed.operands[:1] in (["merge"], ["pull"]) and later.operands[:1] == ["commit"]


def _includes(later: Invocation, failed: Invocation, symptom: Symptom) -> bool:
    """Tests and linters need code that compiles. A check that is narrowed must name what failed."""
    is_compile_error = (
        failed.check != "lint" if symptom.file else failed.check == "build" and not symptom.is_test
    )
    if not (failed.check or is_compile_error) or (later.program == "docker") != (
        failed.program == "docker"
    ):
        return False
    if later.check not in (failed.check, "all") and not (
        is_compile_error and later.check in ("test", "lint")
    ):
        return False
    suites, later_suites = (set(_SUITE.findall(" ".join(step.words))) for step in (failed, later))
    if not later.check or not (suites <= later_suites or later.check == "all"):
        return False
    about = " ".join([symptom.context, *failed.words])
    paths = [name for name in later.selection if "/" in name]
    names = [] if is_compile_error else [name for name in later.selection if "/" not in name]
    return all(
        not group or any(name.strip("./") in about for name in group) for group in (paths, names)
    )


def _corrects(later: Invocation, failed: Invocation, symptom: Symptom) -> bool:
    """It is much the same, or drops the option that the error complains of."""
    before, after = (
        set(re.findall(r"[^\s'\"=]+", " ".join(step.words))) for step in (failed, later)
    )
    blamed = [word for word in before - after if word.startswith("--") and word[2:] in symptom.line]
    if blamed and later.words[:2] == failed.words[:2]:
        return True
    return len(before & after) >= _SIMILAR * max(len(before), len(after))
