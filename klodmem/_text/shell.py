"""Tell what a shell command line does, as far as its words show.

A line is split into invocations, each of one program. Nothing is run or expanded, so a variable
or a script's content stays unknown.
"""

import posixpath
import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

_MOST_READ = 20_000  # characters of a command line

_TOKEN = r"""(?xs)
  # A here-document. Its body is data, but the rest of its first line is still shell.
    <<-?[ ]?['"]?(?P<mark>\w+)['"]? (?P<rest_of_line>[^\n]*) .*? (?:\n[ \t]*(?P=mark)\b | \Z)
  # A comment, a continued line, or a redirection such as 2>&1
  | (?P<ignored> \#[^\n]* | \\\n | \d?>&[\d-] )
  | (?P<redirect> [\d&]?>>? )
  | (?P<separator> && | \|\| | [;\n|()`&] | \$\( )
  | (?P<word> (?:
        [^\s;|&()`><$'"\\]+
      | '[^']*'
      # Double quotes may hold a here-document with quotes of its own: "$(cat <<'EOF' …)"
      | "(?: [^"\\<]+ | <<'?(?P<inner>\w+)'?\n .*? (?:\n(?P=inner)\b|\Z) | \\. | < )*+"
      | \\[^\n]
      | (?!<<|\$\() [<$'"\\]
    )++ )"""

# A shell whose next word is a command line, as in `bash -c '…'`.
_SHELL_PROGRAM = r"\S*\b(?:ba|z)?sh"
_SHELL_OPTIONS = ("-c", "-lc")

# What may stand before the program that does the work. Each word is followed by one space.
_LAUNCHERS = r"""(?x) (?:
    (?: \w+=\S* | sudo | env | time | exec | nohup | timeout[ ]\S+ | xargs(?:[ ]-\S+)*
      | do | then | else | if | ! | \{
      | uvx | npx | (?:uv|uv[ ]tool|pipx|poetry)[ ]run
      | (?:bundle|mise|pnpm|npm)[ ]exec(?:[ ]--)? | \S*python[\d.]*(?:\.exe)?[ ]-m
    )[ ]
)*"""
_MOST_LAUNCHER_WORDS = 12

# Keywords and built-in commands, which only arrange the work of other programs.
_SHELL_WORDS = frozenset(
    """cd pushd popd echo printf export set unset true exit source . sleep for while read break
    continue do done if then else fi time ! { [ [[ test }""".split()
)
_SETTING_PROGRAMS = ("export", "unset", "source", ".")
# Programs that print files or facts about the system.
_VIEWERS = frozenset(
    """ls cat pwd grep egrep rg find fd head tail wc which type command sort uniq cut tr awk sed
    jq less nl tee diff cmp tree stat file du df ps lsof date basename dirname xxd od strings seq
    pgrep printenv whoami uname journalctl yq bat man column whereis realpath readlink md5sum
    sha256sum shasum id hostname uptime nproc free top netstat ss dir get-content get-childitem
    select-string select-object""".split()
)
# Subcommands that print something, as in `docker logs`, `gh pr view` or `go version`.
_LOOKING_VERBS = frozenset(
    """status diff log logs show view list ls get describe inspect info search grep ps env doc
    checks api help version images freeze outdated tree graph why top stats tasks current whoami
    which --help --version -version""".split()
)
_CHANGING_VERBS = frozenset(
    """install add i upgrade update sync rm start stop restart kill up migrate prepare
    setup""".split()
)
# For these, `get` downloads a dependency.
_PACKAGE_GETTERS = ("go", "dart", "flutter")

# Git's subcommands that can change something. All others only look.
_GIT_ACTIONS = frozenset(
    """add am apply checkout cherry-pick clean clone commit fetch gc init lfs merge mv pull push
    rebase reset restore revert rm sparse-checkout switch update-ref prune repack
    update-index""".split()
)
# These have subcommands of their own, and with none only list. A bare `git stash` acts.
_GIT_GROUPS = ("remote", "worktree", "submodule", "lfs", "sparse-checkout")
# Options that make `git config`, `git tag` and `git branch` act, and that make them list.
_GIT_WRITING_OPTIONS = frozenset("--unset --unset-all --delete --set-upstream-to -d -D -M".split())
_GIT_LISTING_OPTIONS = frozenset(
    "-l --list --get --get-all --get-regexp --contains --points-at --merged".split()
)

# Commands that change nothing. They differ from those that only look in that an error in their
# output is their own, and no quotation.
_PROBE = r"""(?xs)
    (?:ping|dig|nslookup|nc|ldd|pg_isready|go(?:fmt|imports)[ ]-[ld])\b
  # A program that is asked for its version, or for a trial
  | \S+[ ]-[vV]\Z | .*[ ](?:--check|--dry-run|plan|is-active)\b
  # A request that neither sends nor saves anything
  | curl\b (?!.*[ ](?:-[a-zA-Z]*[XdFToO]|--(?:data|json|output|request)))
  | (?i:\w*sql.*[ ]['"]select[ ])
  # A one-line script that shows no sign of writing
  | (?:python[\d.]*[ ]-c|node[ ]-[ep]) (?!.*(?:write|dump|remove|unlink|rename|shutil|subprocess))
"""

# The kinds of check, each with a pattern for the program and its first two subcommands.
_CHECKS = {
    "test": r"(?:\b|_|py|vi|unit|next)tests?(?:\b|_)|\b(?:jest|rspec|phpunit|tox|mocha)\b",
    "lint": r"lint\b|\b(?:clippy|ruff check|flake8|rubocop|shellcheck|pre-commit)\b",
    "all": r"\A(?:make|just|task|rake|\w+ run|yarn|pnpm|mvnw?|gradlew?) (?:all|ci|check|verify)\Z",
    "build": r"\b(?:build|compile|vet|tsc|mypy|pyright|(?:type)?check|gcc|clang|javac|rustc)\b"
    r"|\Amake\Z",
}
# An operand of these is a name, even if it is "test" or "build".
_NEVER_CHECKS = frozenset("git rm mv cp touch mkdir chmod ln pkill killall createdb dropdb".split())
_PLAIN_WORD = r"[a-z:]+"
_TEST_SELECTING_OPTIONS = ("-k", "-t", "-run", "--filter", "--")
# Any other program at the end of a pipe only filters what it reads.
_RUNS_ITS_INPUT = frozenset("xargs sh bash psql mysql sqlite3".split())
_IN_PLACE_OPTION = r"-[Enpr0]*i|--in-place"  # of sed and perl
_UNEXPANDED = r"[$*?{]"  # a variable, a wildcard or a brace list in a path


class Invocation(NamedTuple):
    """One program with its arguments. Words keep their quotes."""

    program: str  # its name in lower case, without a folder
    words: list[str]  # the program as typed, then its arguments
    operands: list[str]  # its arguments without options; the first is often a subcommand
    is_piped: bool  # whether it reads the output of the invocation before it
    redirects: list[str]  # the files to which its output goes
    launchers: list[str]  # what stood before the program, such as `sudo` or `CC=clang`
    folder: str  # where a `cd` on the same line has led

    @property
    def subcommand(self) -> str:
        """Return its first operand, or "" if it has none."""
        return self.operands[0] if self.operands else ""

    def is_git(self, *subcommands: str) -> bool:
        """Return whether it runs git with one of these subcommands."""
        return self.program == "git" and self.subcommand in subcommands

    @property
    def only_looks(self) -> bool:
        """Return whether it only prints files, logs or the state of something."""
        if self.program in _VIEWERS or self.program in _SHELL_WORDS:
            return "-delete" not in self.words
        if self.program == "git":
            return _git_only_looks(self)
        if _has_changing_verb(self):
            return False
        return any(map(_is_looking_verb, self.words[1:3] + self.operands[:2]))

    @property
    def check(self) -> str:
        """Return the kind of check that it runs: "test", "lint", "build", "all", or else ""."""
        if self.program in _NEVER_CHECKS or self.only_looks or _has_changing_verb(self):
            return ""
        subcommands = [word for word in self.operands[:2] if word.replace(":", "").isalpha()]
        return _kind_of_check(" ".join([self.program, *subcommands]))

    @property
    def selection(self) -> list[str]:
        """Return the folders, files and tests to which a check is narrowed."""
        after_selecting_option = {
            word for option, word in pairwise(self.words) if option in _TEST_SELECTING_OPTIONS
        }
        names = []
        is_check_named = bool(_kind_of_check(self.program))
        for word in self.operands:
            # A plain word is a subcommand until the check is named, as in `cargo test parser`.
            is_plain = re.fullmatch(_PLAIN_WORD, word) and word not in after_selecting_option
            if is_plain and _kind_of_check(word):
                is_check_named = True
            elif not is_plain or (is_check_named and word != "run"):
                # Tests may be named by a pattern such as '^TestA|TestB$'.
                names += unquoted(word).strip("^$").split("|")
        # "." and "./..." select everything.
        return [name for name in names if name.strip("./")]

    @property
    def may_change(self) -> bool:
        """Return whether it does more than look, check, or record what is there already."""
        if any(not _is_log_or_temporary(path) for path in _paths_changed_by(self)):
            return True
        return self.acts

    @property
    def acts(self) -> bool:
        """Return whether the program itself may change something, whatever its redirections."""
        if self.only_looks:
            return False
        only_records = self.is_git("add") or (self.program == "git" and "-b" in self.words)
        is_filter = self.is_piped and _RUNS_ITS_INPUT.isdisjoint([self.program, *self.launchers])
        if only_records or is_filter or re.match(_PROBE, " ".join(self.words)):
            return False
        return "--fix" in self.words or not self.check

    @property
    def changed_files(self) -> list[str]:
        """Return the files that it plainly writes, moves or removes."""
        found = []
        for name in _paths_changed_by(self):
            path = posixpath.normpath(posixpath.join(self.folder, name))
            if name and not re.search(_UNEXPANDED, name) and "$" not in path:
                found.append(path)
        return found

    @property
    def commits(self) -> bool:
        """Return whether it makes a commit."""
        if self.is_git("merge"):
            return "-m" in self.words or "--continue" in self.words
        return self.is_git("commit", "cherry-pick", "revert")

    def acts_on_pull_request(self, *verbs: str) -> bool:
        """Return whether it is `gh pr VERB` or `glab mr VERB`, with one of these verbs."""
        if self.program not in ("gh", "glab") or len(self.operands) < 2:
            return False
        return self.operands[0] in ("pr", "mr") and self.operands[1] in verbs


# Questions about a whole command line


def working_invocations(command: str) -> list[Invocation]:
    """Return the invocations of a line, without `cd`, `echo` and the shell's own words."""
    return [each for each in invocations(command) if each.program not in _SHELL_WORDS]


def only_looks(command: str) -> bool:
    """Return whether a line only prints files or logs, so that an error in them is a quotation."""
    return all(each.only_looks for each in invocations(command))


def may_change(command: str) -> bool:
    """Return whether a line may change files, the system or the shell's settings."""
    if not working_invocations(command) and settings(command):
        return True
    return any(each.may_change for each in invocations(command))


def settings(command: str) -> set[str]:
    """Return what a line sets up: variables, a sourced file, or a launcher such as `sudo`."""
    found = set()
    for invocation in invocations(command):
        found.update(set(invocation.launchers) - _SHELL_WORDS)
        if invocation.program in _SETTING_PROGRAMS:
            found.update(invocation.operands)
    return found


def changed_files(command: str) -> list[str]:
    """Return the files that a line plainly writes, moves or removes. A `cd` on it is followed."""
    paths = [path for each in invocations(command) for path in each.changed_files]
    return list(dict.fromkeys(paths))


def ships(command: str) -> bool:
    """Return whether a line makes a commit or opens a pull request."""
    return any(
        each.commits or each.acts_on_pull_request("create")
        for each in invocations(command)
        if each.program in ("git", "gh", "glab")
    )


def only_runs_klodmem(command: str) -> bool:
    """Return whether a line runs klodmem, and else only programs that filter its output."""
    if "klodmem" not in command:
        return False
    programs = set()
    for invocation in working_invocations(command):
        if invocation.is_piped and invocation.program in _VIEWERS:
            continue
        if any("$(" in word for word in invocation.words):
            return False
        programs.add(invocation.program)
    return programs == {"klodmem"}


def unquoted(word: str) -> str:
    """Remove the quotes around a word, and the backslashes before its spaces."""
    return word.strip("\"'").replace("\\ ", " ")


# Splitting a line


class _SimpleCommand(NamedTuple):
    """The words between two separators, as they are being collected."""

    words: list[str]
    redirects: list[str]
    is_piped: bool


# One line is asked several questions in a row, and asked again when its batch is packed.
@lru_cache(maxsize=512)
def invocations(command: str) -> list[Invocation]:
    """Split a command line into its invocations. The caller must not change the result."""
    simple_commands = [_SimpleCommand([], [], is_piped=False)]
    _split(command[:_MOST_READ], simple_commands)
    found = []
    folder = ""
    for simple_command in simple_commands:
        if not simple_command.words:
            continue
        invocation = _to_invocation(simple_command, folder)
        if invocation.program == "cd" and invocation.operands:
            folder = posixpath.join(folder, unquoted(invocation.subcommand))
        found.append(invocation)
    return found


def _split(text: str, found: list[_SimpleCommand]) -> None:
    """Add the words of a text to the last of `found`, and start a new one at each separator."""
    follows_redirect = False
    for token in re.finditer(_TOKEN, text):
        current = found[-1]
        kind = token.lastgroup
        if kind == "separator":
            found.append(_SimpleCommand([], [], is_piped=token[0] == "|"))
        elif kind == "rest_of_line":
            _split(token["rest_of_line"].replace("<<", " "), found)
        elif kind == "word" and follows_redirect:
            current.redirects.append(token[0])
        elif kind == "word" and _awaits_command_line(current.words):
            current.words.clear()
            _split(token[0][1:-1], found)  # without its quotes
        elif kind == "word":
            current.words.append(token[0])
        follows_redirect = kind == "redirect"


def _awaits_command_line(words: list[str]) -> bool:
    """Return whether the words so far are `bash -c` or the like."""
    if len(words) != 2 or words[1] not in _SHELL_OPTIONS:
        return False
    return re.fullmatch(_SHELL_PROGRAM, words[0]) is not None


def _to_invocation(simple_command: _SimpleCommand, folder: str) -> Invocation:
    """Find the program among the words. Where they only set a variable, it is `true`."""
    launcher_count = _count_launchers(simple_command.words)
    words = simple_command.words[launcher_count:] or ["true"]
    path = unquoted(words[0]).replace("\\", "/")
    program = path.rpartition("/")[2].removesuffix(".exe").lower()
    arguments = words[1:]
    if program == "git":
        arguments = _without_global_git_options(arguments)
    return Invocation(
        program=program,
        words=words,
        operands=[word for word in arguments if word[0] != "-"],
        is_piped=simple_command.is_piped,
        redirects=simple_command.redirects,
        launchers=simple_command.words[:launcher_count],
        folder=folder,
    )


def _count_launchers(words: list[str]) -> int:
    """Return how many of the first words only launch the program."""
    if words[0] in _VIEWERS or words[0] == "git":
        return 0  # a shortcut for most of all commands
    # Spaces inside a word are replaced, so that the spaces of the match count its words.
    start = [word.replace(" ", "_") for word in words[:_MOST_LAUNCHER_WORDS]]
    launchers = re.match(_LAUNCHERS, " ".join(start) + " ")
    return launchers[0].count(" ") if launchers else 0


def _without_global_git_options(arguments: list[str]) -> list[str]:
    """Return git's arguments from its subcommand on."""
    position = 0
    while position < len(arguments) and arguments[position].startswith("-"):
        takes_value = arguments[position] in ("-C", "-c")
        position += 2 if takes_value else 1
    return arguments[position:]


# Judging one invocation


def _is_looking_verb(word: str) -> bool:
    """Return whether a subcommand only prints, as `list` does, and `get-url` or `ls-files`."""
    if word in _LOOKING_VERBS:
        return True
    verb, _, noun = word.partition("-")
    return verb in _LOOKING_VERBS and noun.replace("-", "").isalpha()


def _has_changing_verb(invocation: Invocation) -> bool:
    """Return whether it is like `docker restart api` or `rails db:test:prepare`."""
    verbs = ":".join(invocation.operands[:2]).split(":")
    if invocation.program in _PACKAGE_GETTERS and "get" in verbs:
        return True
    return not _CHANGING_VERBS.isdisjoint(verbs)


def _git_only_looks(git: Invocation) -> bool:
    """Return whether an invocation of git leaves the repository and its settings as they are."""
    subcommand = git.subcommand
    names = git.operands[1:]
    if subcommand in _GIT_GROUPS:
        return not names or _is_looking_verb(names[0])
    if subcommand == "stash":
        return bool(names) and _is_looking_verb(names[0])
    if subcommand not in ("config", "tag", "branch"):
        return subcommand not in _GIT_ACTIONS
    options = {word.partition("=")[0] for word in git.words}
    if options & _GIT_WRITING_OPTIONS:
        return False
    if subcommand == "branch" or options & _GIT_LISTING_OPTIONS:
        return True
    if subcommand == "tag":
        return not names
    # `git config NAME` reads a setting, and `git config NAME VALUE` writes it.
    return len(names) < 2 or names[0] == "get"


@lru_cache(maxsize=256)
def _kind_of_check(program_and_subcommands: str) -> str:
    """Return the first of `_CHECKS` that fits, or ""."""
    for kind, pattern in _CHECKS.items():
        if re.search(pattern, program_and_subcommands):
            return kind
    return ""


def _is_log_or_temporary(path: str) -> bool:
    """Return whether writing a file only keeps output, and changes nothing that matters."""
    return path.startswith("/tmp/") or path.endswith(".log")


def _paths_changed_by(invocation: Invocation) -> list[str]:
    """Return the paths that an invocation writes, moves or removes, as it names them."""
    paths = [unquoted(path) for path in invocation.redirects if not path.startswith("/dev/")]
    program = invocation.program
    operands = invocation.operands
    if invocation.is_git("mv", "rm"):
        program = invocation.subcommand
        operands = operands[1:]
    if program not in ("rm", "tee", "touch", "mv", "cp", "sed", "perl"):
        return paths
    names = list(filter(None, map(unquoted, operands)))
    if program in ("mv", "cp"):
        return paths + _moved_or_copied(names, is_move=program == "mv")
    if program in ("sed", "perl"):
        return paths + _edited_in_place(invocation.words, names)
    return paths + names


def _moved_or_copied(operands: list[str], *, is_move: bool) -> list[str]:
    """Return the paths that `mv` or `cp` changes."""
    if not operands:
        return []
    sources = operands[:-1]
    target = operands[-1]
    written = [target]
    target_is_folder = target.endswith("/") or target == "." or len(sources) > 1
    if target_is_folder:
        written = [posixpath.join(target, posixpath.basename(name)) for name in sources]
    return sources + written if is_move else written


def _edited_in_place(words: list[str], operands: list[str]) -> list[str]:
    """Return the files that `sed -i` or `perl -i` edits: the operands after the scripts."""
    if not any(re.match(_IN_PLACE_OPTION, word) for word in words):
        return []
    script_count = max(words.count("-e"), 1)
    return operands[script_count:]
