"""What a shell command line does, as far as its words tell."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from klodmem._model import DESCRIBED, Passage

_LONGEST = 20_000  # characters that are read of a line
_TOKEN = re.compile(
    r"""(?xs) <<-?[ ]?['"]?(?P<mark>\w+)['"]? (?P<beside>[^\n]*) .*? (?:\n[ \t]*(?P=mark)\b | \Z)  # a here-document
    | (?P<ignored> \#[^\n]* | \\\n | \d?>&[\d-] )
    | (?P<redirect> [\d&]?>>? )
    | (?P<separator> && | \|\| | [;\n|()`&] | \$\( )
    | (?P<word> (?: '[^']*' | "(?: <<'?(?P<inner>\w+)'?\n .*? (?:\n(?P=inner)\b|\Z) | \\. | [^"\\] )*+"
                  | \\[^\n] | (?!<<|\$\()[^\s;|&()`>] )++ )"""
)
_SHELL = re.compile(r"\S*\b(?:ba|z)?sh -l?c")  # its next word is a command line
# What may stand before the program that does the work.
_LAUNCHER = re.compile(
    r"(?:(?:\w+=\S*|sudo|env|time|exec|nohup|do|then|else|if|!|\{|uvx|npx|timeout \S+|(?:uv|uv tool|pipx|poetry) run"
    r"|(?:bundle|mise|pnpm|npm) exec(?: --)?|xargs(?: -\S+)*|\S*python[\d.]*(?:\.exe)? -m) )*"
)
_STRUCTURE = frozenset(
    """cd pushd popd echo printf export set unset true exit source . sleep for while read break
    continue do done if then else fi time ! { [ [[ test }""".split()
)
_LOOKERS = frozenset(
    """ls cat pwd grep egrep rg find fd head tail wc which type command sort uniq cut tr awk sed jq less nl tee diff cmp
    tree stat file du df ps lsof date basename dirname xxd od strings seq pgrep printenv whoami uname journalctl
    yq bat man column whereis realpath readlink md5sum sha256sum shasum id hostname uptime nproc free top netstat ss
    dir get-content get-childitem select-string select-object""".split()
)
# As in `docker logs`, `gh pr view` or `go version`.
_LOOKING_VERBS = frozenset(
    """status diff log logs show view list ls get describe inspect info search grep ps env doc checks api help version
    images freeze outdated tree graph why top stats tasks --help --version -version""".split()
)
_CHANGING_VERBS = frozenset(
    "install add i upgrade update sync rm start stop restart kill up migrate prepare setup".split()
)
# These change nothing, but their errors are their own and no quotation.
_PROBE = re.compile(
    r"""(?xs) (?:ping|dig|nc|ldd|pg_isready|gofmt[ ]-l)\b | \S+[ ]-[vV]\Z | .*[ ](?:--check|--dry-run|plan|is-active)\b
    | curl\b (?!.*[ ](?:-[a-zA-Z]*[XdFToO]|--(?:data|json|output|request)))
    | (?i:\w*sql.*[ ]['"]select[ ])
    | (?:python[\d.]*[ ]-c|node[ ]-[ep]) (?!.*(?:write|dump|remove|unlink|rename|shutil|subprocess))"""
)
_GIT_ACTIONS = frozenset(
    """add am apply checkout cherry-pick clean clone commit config fetch gc init lfs merge mv pull push rebase reset
    restore revert rm stash submodule switch update-ref worktree prune repack update-index sparse-checkout""".split()
)
_CHECKS = {
    "test": re.compile(
        r"(?:\b|_|py|vi|unit|next)tests?(?:\b|_)|\b(?:jest|rspec|phpunit|tox|mocha)\b"
    ),
    "lint": re.compile(r"lint\b|\b(?:clippy|ruff check|flake8|rubocop|shellcheck|pre-commit)\b"),
    "all": re.compile(
        r"\A(?:make|just|task|rake|mise run|\w+ run|yarn|pnpm|mvnw?|gradlew?) (?:all|ci|check|verify)\Z"
    ),
    "build": re.compile(
        r"\b(?:build|compile|vet|tsc|mypy|pyright|(?:type)?check|gcc|clang|javac|rustc)\b|\Amake\Z"
    ),
}
_SUBCOMMAND = re.compile(r"[a-z:]+")
_SELECTING = frozenset({"-k", "-t", "-run", "--filter", "--"})  # options that name the tests to run
_NO_CHECKS = frozenset("git rm mv cp touch mkdir chmod ln pkill killall createdb dropdb".split())
_RUNS_ITS_INPUT = frozenset("xargs sh bash psql mysql sqlite3".split())
_SCRATCH = re.compile(r"\A/tmp/|\.log\Z")
_NO_FILE = re.compile(r"[$*?{]|\A\Z")


class Step(NamedTuple):
    """One program with its arguments."""

    words: list[str]
    is_piped: bool  # whether it reads the output of the step before
    targets: list[str]  # where its output is redirected
    launchers: tuple[str, ...] = ()  # what stood before the program, such as `sudo` or `CC=clang`
    folder: str = ""  # where a `cd` on the same line has led

    @property
    def program(self) -> str:
        name = _unquoted(self.words[0]).replace("\\", "/").rpartition("/")[2]
        return name.removesuffix(".exe").lower()

    @property
    def operands(self) -> list[str]:
        """Its arguments without the options. The first is often a subcommand."""
        words = self.words[1:]
        while self.program == "git" and words[:1] and words[0].startswith("-"):
            words = words[2:] if words[0] in ("-C", "-c") else words[1:]
        return [word for word in words if not word.startswith("-")]

    @property
    def has_changing_verb(self) -> bool:
        """As in `docker restart api` or `rails db:test:prepare`, which neither look nor test."""
        return not _CHANGING_VERBS.isdisjoint(":".join(self.operands[:2]).split(":"))

    @property
    def only_looks(self) -> bool:
        if self.program in _LOOKERS or self.program in _STRUCTURE:
            return "-delete" not in self.words
        if self.program == "git":
            verb, *rest = self.operands or [""]
            if verb in ("config", "remote", "tag"):  # with few operands, these only read
                return len(rest) < 2 and "--unset" not in self.words
            return verb not in _GIT_ACTIONS or not _LOOKING_VERBS.isdisjoint(rest[:1])
        return not (
            _LOOKING_VERBS.isdisjoint(self.words[1:3] + self.operands[:2]) or self.has_changing_verb
        )

    @property
    def check(self) -> str:
        """Which of `_CHECKS` it is; else empty."""
        named = " ".join(
            [self.program, *(word for word in self.operands[:2] if word.replace(":", "").isalpha())]
        )
        if self.only_looks or self.program in _NO_CHECKS or self.has_changing_verb:
            return ""
        return next((kind for kind, pattern in _CHECKS.items() if pattern.search(named)), "")

    @property
    def selection(self) -> list[str]:
        """The folders, files and tests to which a check is narrowed."""
        chosen = {word for option, word in pairwise(self.words) if option in _SELECTING}
        words = [
            word for word in self.operands if word in chosen or not _SUBCOMMAND.fullmatch(word)
        ]
        return [
            name
            for word in words
            for name in _unquoted(word).strip("^$").split("|")
            if name.strip("./")
        ]

    @property
    def may_change(self) -> bool:
        """Whether it does more than look, check, and record what is there already."""
        if any(not _SCRATCH.search(name) for name in _changed_by(self)):
            return True
        is_recording = self.program == "git" and (
            self.operands[:1] == ["add"] or "-b" in self.words
        )
        is_filter = self.is_piped and _RUNS_ITS_INPUT.isdisjoint([self.program, *self.launchers])
        if self.only_looks or is_recording or is_filter or _PROBE.match(" ".join(self.words)):
            return False
        return "--fix" in self.words or not self.check


def command_of(call: Passage) -> str:
    text = call.text.removeprefix(call.tool).strip()
    return text.rpartition(DESCRIBED)[0] or text


def _unquoted(word: str) -> str:
    return word.strip("\"'").replace("\\ ", " ")


def steps(command: str) -> list[Step]:
    """Those that do some work: without `cd`, `echo` and the shell's own words."""
    return [step for step in _all_steps(command) if step.program not in _STRUCTURE]


@lru_cache(maxsize=64)
def _all_steps(command: str) -> list[Step]:
    found = [Step([], False, [])]
    _split(command[:_LONGEST], found)
    placed, folder = [], ""
    for step in (_with_launchers_apart(step) for step in found if step.words):
        if step.program == "cd" and step.operands:
            folder = posixpath.join(folder, _unquoted(step.operands[0]))
        placed.append(step._replace(folder=folder))
    return placed


def _split(text: str, found: list[Step]) -> None:
    is_target = False
    for token in _TOKEN.finditer(text):
        if token["word"] and _SHELL.fullmatch(" ".join(found[-1].words[:3])):
            found[-1].words.clear()
            _split(token["word"][1:-1], found)
        elif token["separator"]:
            found.append(Step([], token["separator"] == "|", []))
        elif token["word"]:
            (found[-1].targets if is_target else found[-1].words).append(token["word"])
        elif token["beside"]:
            _split(token["beside"].replace("<<", " "), found)
        is_target = bool(token["redirect"])


def _with_launchers_apart(step: Step) -> Step:
    """A line that only sets a variable is left as `true`."""
    launchers = _LAUNCHER.match("".join(word.replace(" ", "_") + " " for word in step.words[:12]))
    assert launchers  # it matches the empty string
    count = launchers[0].count(" ")
    return step._replace(words=step.words[count:] or ["true"], launchers=tuple(step.words[:count]))


def only_looks(command: str) -> bool:
    """Whether all that it prints is the content of files or logs, in which an error is only a quotation."""
    return all(step.only_looks for step in steps(command))


def may_change(command: str) -> bool:
    only_sets_up = not steps(command) and bool(settings(command))
    return only_sets_up or any(step.may_change for step in _all_steps(command))


def settings(command: str) -> set[str]:
    """What it sets up for its programs: variables, a sourced file, or a launcher such as `sudo` or `uv run`."""
    found = set()
    for step in _all_steps(command):
        found |= set(step.launchers) - _STRUCTURE
        found |= set(step.operands if step.program in ("export", "unset", "source", ".") else ())
    return found


def changed_files(command: str) -> list[str]:
    """Those that it plainly writes, moves or removes, as it names them. A `cd` on the same line is followed."""
    found = []
    for step in _all_steps(command):
        names = (name for name in _changed_by(step) if not _NO_FILE.search(name))
        found += [posixpath.normpath(posixpath.join(step.folder, name)) for name in names]
    return [path for path in dict.fromkeys(found) if "$" not in path]


def _changed_by(step: Step) -> Iterator[str]:
    program, operands = step.program, [*filter(None, map(_unquoted, step.operands))]
    yield from (_unquoted(target) for target in step.targets if not target.startswith("/dev/"))
    if program == "git" and operands[:1] in (["mv"], ["rm"]):
        program, *operands = operands
    if program in ("rm", "tee", "touch"):
        yield from operands
    elif program in ("mv", "cp") and operands:
        *sources, target = operands
        yield from sources if program == "mv" else ()
        is_folder = target.endswith("/") or target == "." or len(sources) > 1
        yield from (
            (posixpath.join(target, posixpath.basename(name)) for name in sources)
            if is_folder
            else [target]
        )
    elif program in ("sed", "perl") and any(
        re.match(r"-[Enpr0]*i|--in-place", word) for word in step.words
    ):
        scripts = max(step.words.count("-e"), 1)
        yield from operands[scripts:]


def ships(command: str) -> bool:
    """Whether it makes a commit or opens a pull request."""
    may_ship = any(
        word in command for word in ("commit", "cherry-pick", "revert", "merge", "create")
    )
    return may_ship and any(map(_ships, steps(command)))


def _ships(step: Step) -> bool:
    if step.program == "git":
        is_merge_commit = step.operands[:1] == ["merge"] and not {"-m", "--continue"}.isdisjoint(
            step.words
        )
        return is_merge_commit or step.operands[:1] in (["commit"], ["cherry-pick"], ["revert"])
    return step.program in ("gh", "glab") and step.operands[:2] in (
        ["pr", "create"],
        ["mr", "create"],
    )


def only_runs_klodmem(command: str) -> bool:
    """Programs that filter its output do not count."""
    if "klodmem" not in command:
        return False
    working = [step for step in steps(command) if not (step.is_piped and step.program in _LOOKERS)]
    runs_more = any("$(" in word for step in working for word in step.words)
    return {step.program for step in working} == {"klodmem"} and not runs_more
