"""What a shell command line does, as far as its words tell."""

import re
from typing import NamedTuple

_LONGEST = 20_000  # characters that are read of a line
_TOKEN = re.compile(
    r"""(?xs) <<-?[ ]?['"]?(?P<mark>\w+)['"]? (?P<beside>[^\n]*) .*? (?:\n[ \t]*(?P=mark)\b | \Z)  # a here-document
    | (?P<separator> && | \|\| | [;\n|()`] | \$\( | &(?!>) )
    | (?P<word> (?: '[^']*' | "(?:\\.|[^"\\])*+" | \\. | [<>]& | &> | (?!<<|\$\()[^\s;|&()`] )++ )"""
)
# What may stand before the program that does the work.
_LAUNCHER = re.compile(
    r"(?:(?:\w+=\S*|sudo|env|time|exec|nohup|do|then|else|if|!|\{|uvx|npx|timeout \S+|(?:uv|uv tool|pipx) run"
    r"|\S*python[\d.]*(?:\.exe)? -m)(?: |\Z))*"
)
_STRUCTURE = frozenset("cd pushd popd echo printf export set true sleep for while done fi }".split())
_LOOKING = re.compile(
    r"(?:ls|cat|pwd|grep|rg|find|head|tail|wc|which|sort|uniq|jq|less|sed -n|git (?:status|diff|log|show))(?: |\Z)"
)
_SHIPPING = re.compile(
    r"\bgit(?: -[Cc] \S{1,200}){0,4} (?:commit|cherry-pick|revert)(?![\w-])|\b(?:gh pr|glab mr) create\b"
)


class Step(NamedTuple):
    """One program with its arguments."""

    words: list[str]
    is_piped: bool  # whether it reads the output of the step before

    @property
    def program(self) -> str:
        return re.split(r"[/\\]", self.words[0].strip("\"'"))[-1].removesuffix(".exe")


def steps(command: str) -> list[Step]:
    """Those that do some work: without `cd`, `echo` and the shell's own words."""
    found = [Step([], is_piped=False)]
    _split(command[:_LONGEST], found)
    stripped = (step._replace(words=_without_launchers(step.words)) for step in found)
    return [step for step in stripped if step.words and step.program not in _STRUCTURE]


def _split(text: str, found: list[Step]) -> None:
    for token in _TOKEN.finditer(text):
        if token["separator"]:
            found.append(Step([], is_piped=token["separator"] == "|"))
        elif token["word"]:
            found[-1].words.append(token["word"])
        else:
            _split(token["beside"].replace("<<", " "), found)


def _without_launchers(words: list[str]) -> list[str]:
    launchers = _LAUNCHER.match(" ".join(word.replace(" ", "_") for word in words[:12]))
    return words[len(launchers[0].split(" ")) - launchers[0].endswith(" ") :] if launchers and launchers[0] else words


def only_looks(command: str) -> bool:
    """Whether all that it prints is the content of files, in which an error is only a quotation."""
    return all(step.is_piped or _LOOKING.match(" ".join(step.words[:2])) for step in steps(command))


def ships(command: str) -> bool:
    """Whether it makes a commit or opens a pull request."""
    return _SHIPPING.search(command) is not None


def only_runs_klodmem(command: str) -> bool:
    """Programs that filter its output do not count."""
    if "klodmem" not in command:
        return False
    found = steps(command)
    programs = {step.program for step in found if not step.is_piped or step.program == "klodmem"}
    return programs == {"klodmem"}
