"""Whether a later call puts a failure to the test again."""

import re
from enum import Enum, auto

from klodmem._disk.projects import base_name
from klodmem._model import COMMANDS, Passage
from klodmem._text import shell
from klodmem._text.causes import Symptom
from klodmem._text.failures import SYSTEM_ERROR
from klodmem._text.shell import Step

_SOON = 3  # calls within which a similar command counts as the same one, corrected
_NEAR = 8  # and within which another check tells of an error that names no test and no line
_SIMILAR = 0.6  # the share of words that it has in common
_SUITE = re.compile(r"integration|e2e|acceptance|bench")  # which a plain test run leaves out
_NO_TRIAL = frozenset({"--abort", "--collect-only", "-DskipTests"})


class Retry(Enum):
    SAME = auto()  # or its continuation, as in `git rebase --continue`
    CORRECTED = auto()
    LIKELY = auto()  # a check that seems to include what failed, as `make test` does a build; or a filtered one


def retry_of(failed: Passage, symptom: Symptom, later: Passage, calls_between: int) -> Retry | None:
    if failed.form not in COMMANDS or later.form not in COMMANDS:
        is_same = later.file == failed.file if failed.file else later.text == failed.text
        return Retry.SAME if is_same and later.form is failed.form else None
    suspects, again = _suspects(_working_steps(failed), symptom), _working_steps(later)
    pairs = [(suspect, step) for suspect in suspects for step in again]
    if (symptom.file or symptom.is_test) and _runs_on_other_code(again, suspects):
        return None
    is_repeated = any(step.words == suspect.words for suspect, step in pairs)
    if is_repeated and shell.settings(shell.command_of(later)) - shell.settings(shell.command_of(failed)):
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


def _working_steps(call: Passage) -> list[Step]:
    """Without what only filters the output, or looks around."""
    steps = shell.steps(shell.command_of(call))
    steps = [step for step in steps if _NO_TRIAL.isdisjoint(step.words)]
    return [step for step in steps if not step.only_looks] or [step for step in steps if not step.is_piped]


def _runs_on_other_code(later: list[Step], failed: list[Step]) -> bool:
    folders = {base_name(step.folder) for step in later[-1:] + failed[-1:] if step.folder}
    return len(folders) > 1 or any(step.operands[:1] == ["stash"] for step in later)


def _output_filters(call: Passage) -> set[str]:
    """Those that may drop the very line that tells of a failure."""
    steps = shell.steps(shell.command_of(call))
    filters = {" ".join(step.words) for step in steps if step.is_piped and step.program not in ("head", "tail", "tee")}
    return filters | {"/dev/null" for step in steps if step.check and "/dev/null" in step.targets}


def _suspects(steps: list[Step], symptom: Symptom) -> list[Step]:
    """Which steps of a command line may have been the one that failed."""
    checks = [step for step in steps if step.check]
    if symptom.is_test:
        return [step for step in checks if step.check in ("test", "all")] or steps[-1:]
    if symptom.file:
        return [step for step in checks if step.check == "lint"] or checks or steps[-1:]
    return steps[-1:]


def _continues(later: Step, failed: Step) -> bool:
    if later.program != failed.program:
        return False
    if "--continue" in later.words:
        return failed.operands[:1] in (later.operands[:1], ["pull"])
    return failed.operands[:1] in (["merge"], ["pull"]) and later.operands[:1] == ["commit"]


def _includes(later: Step, failed: Step, symptom: Symptom) -> bool:
    """Tests and linters need code that compiles. A check that is narrowed must name what failed."""
    is_compile_error = failed.check != "lint" if symptom.file else failed.check == "build" and not symptom.is_test
    if not (failed.check or is_compile_error) or (later.program == "docker") != (failed.program == "docker"):
        return False
    if later.check not in (failed.check, "all") and not (is_compile_error and later.check in ("test", "lint")):
        return False
    suites, later_suites = (set(_SUITE.findall(" ".join(step.words))) for step in (failed, later))
    if not later.check or not (suites <= later_suites or later.check == "all"):
        return False
    about = " ".join([symptom.context, *failed.words])
    paths = [name for name in later.selection if "/" in name]
    names = [] if is_compile_error else [name for name in later.selection if "/" not in name]
    return all(not group or any(name.strip("./") in about for name in group) for group in (paths, names))


def _corrects(later: Step, failed: Step, symptom: Symptom) -> bool:
    """It is much the same, or drops the option that the error complains of."""
    before, after = (set(re.findall(r"[^\s'\"=]+", " ".join(step.words))) for step in (failed, later))
    blamed = [word for word in before - after if word.startswith("--") and word[2:] in symptom.line]
    if blamed and later.words[:2] == failed.words[:2]:
        return True
    return len(before & after) >= _SIMILAR * max(len(before), len(after))
