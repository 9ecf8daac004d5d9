"""What the surroundings of a text give away.

That is the command before an output, the question before an answer, the argument beside a value,
and the file at the start of a line of grep's output.

A context is a sum of the flags below. The index saves it, so a flag must keep its number.
"""

import re
from functools import lru_cache

from klodmem._text.fences import MARGIN
from klodmem._text.secrets.labelled import Expect, expected_after, value_at
from klodmem._text.secrets.looks import (
    Look,
    is_commit,
    is_distinctive,
    is_placeholder,
    is_words,
    look_of,
)
from klodmem._text.secrets.scan import REACH, REDACTED, Found, any_of, verbose_pattern
from klodmem._text.secrets.unlabelled import Meaning, meaning_of

VARIABLES = 1  # the text lists secret variables, so the value of every `NAME=value` goes
SETTINGS = 2  # it is all a file of secrets, so the value of every `name: value` goes too
EXPECTED = 4  # a secret was fetched or asked for, so a value that looks like one is one
CERTAIN = 8  # a secret was printed, so if the text is one word, even a plain one, it goes
MATCHES = 16  # it holds a search's results or a diff, which name the file of each line
FIELDS = 32  # it holds a tool's arguments, which may fill in the fields of a form

_WHOLE_FILE = VARIABLES | SETTINGS | EXPECTED
SETTING = "secret file"  # the kind of a value that only its file gives away


# Files

_ENV_FILE = r"[\w.-]* \.env (?: [.-][\w*-]+ )* \*? | \.envrc | \.dev\.vars | environ"
_SECRET_FILE = any_of(
    _ENV_FILE,
    r"[\w.-]+ \. (?: key | tfvars )",
    r"[._] (?: netrc | pgpass | npmrc | pypirc )",
    r"id_ (?: rsa | dsa | ecdsa | ed25519 )",
    r"\. (?:[\w-]+[_-])? (?: token | password )",
    r"\.? (?:[\w-]+[_-])? (?: credentials | secrets? ) (?: \.(?:json|ya?ml|toml|ini|txt) )?",
)
_EXAMPLE_OR_CODE = any_of(
    r"[._-] (?: example | sample | template | dist | md | py | [cm]?[jt]sx? | go | rs | rb ) \b",
    r"\A (?: process | import\.meta ) \.env",
)


@lru_cache(maxsize=1024)
def is_secret_file(path: str) -> bool:
    """Tell by its name whether a file holds little but secrets, as `.env` does."""
    name = _file_name(path)
    if len(name) > 100 or not verbose_pattern(_SECRET_FILE).fullmatch(name):
        return False
    return not verbose_pattern(_EXAMPLE_OR_CODE).search(name)


def _file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2].lower()


# Calls

_SEARCH_PROGRAMS = frozenset("grep egrep fgrep rg ag ack select-string".split())
# These print the files that they are given. The second set takes a pattern or a script first.
_PRINTERS = frozenset("cat bat head tail less more cut sort diff tee type get-content".split())
_SCRIPTED_PRINTERS = _SEARCH_PROGRAMS | {"sed", "awk", "jq", "yq"}
_FILTERS = _PRINTERS | _SCRIPTED_PRINTERS | {"tr", "base64", "uniq", "xargs"}
_EXTRACTORS = frozenset("cut awk sed jq yq".split())  # these may print a value without its name
_QUIET_PROGRAMS = frozenset("cd echo printf export set source . true test [ fi done".split())
# For these a word like "token" names code, a package or a file.
_CODE_PROGRAMS = _SEARCH_PROGRAMS | frozenset("git ls find mkdir rm mv cp touch man wc".split())
_CODE_VERBS = r"test | spec | \A (?: add | install | remove | build | lint | -k ) \Z"

_FILE_NAMING_PROGRAMS = ("grep", "rg ", "diff", "git show")
# A command without one of these needs no closer look.
_HINTS = """env cred secret key pass token rand pwgen id_ netrc npmrc pypirc vars variables config
    export declare decrypt""".split()
_HERE_DOCUMENT = r"""(?s) <<-? [ ]? ["']? (?P<end>[A-Za-z]\w*+) (?P<rest_of_line>[^\n]*+)
    (?: .*? \n \t*+ (?P=end) \b | .* )"""
_QUOTED_PHRASE = r"""(?<![^\s=]) (?: "[^"\s]*+ \s [^"]*+" | '[^'\s]*+ \s [^']*+' )"""
_CAPTURED = r"= \"? \$\( [^()]*+ \)"  # NAME=$(…) prints nothing
_RUNNER = any_of(
    r"(?: sudo | then | do | npx ) [ ]+",
    r"(?: docker | kubectl | podman | ssh ) [ ] .{0,200}? [ ] (?= (?:print)?env\b | cat[ ] )",
)
_LISTS_VARIABLES = any_of(
    r"env | printenv | export[ ]-p | declare[ ]-[px]+",
    r"(?i: get-childitem | gci | dir | ls ) [ ] (?i:env) : \S*",
)
_GENERATORS = ("openssl rand", "/dev/urandom", "secrets.token_", "randomBytes", "pwgen", "decrypt")
# A script that prints a variable of the environment, as in print(os.environ["NAME"]).
_PRINTS_VARIABLE = r"""(?: print | log | puts ) [( ] [\w.]{0,20}? (?i:env) \w{0,10}+ (?:\.get)?
    \W{1,3} (?P<name>\w++)"""
# An argument that asks for a secret: `token`, `get-secret-value`, `.access_token`, `config:get`.
_ASKS_FOR_SECRET = any_of(
    r"(?i: (?<![a-z]) (?: token | secret | password | credential | api_?key ) s? (?![a-z]) )",
    r"[a-z] (?: Token | Secret | Password ) \Z",
    r"\A (?: pass | config | config:get | variables | vars ) \Z",
)
_EXPANDED_VARIABLE = r"\$ \{? (?:env:)? (\w++) (?!:)"  # but not ${NAME:+set} or ${NAME:0:4}
_NO_REQUEST = any_of(
    r"\A [-$] | \A [\w.]+ =",  # an option or a variable
    r"\w \. [a-z]{1,4} \Z",  # a file
    r"\A [\w.-]+ / \w+ - ",  # a branch
)


def context_of_call(tool: str, command: str, file: str, text: str) -> int:
    """Return the context for a tool call's own text and for its result.

    `command` is empty unless the call runs a shell command, and `file` unless it opens one.
    """
    if command:
        return _context_of_command(command)
    if file:
        return _WHOLE_FILE if is_secret_file(file) else 0
    if "grep" in tool.lower() or "search" in tool.lower():
        # A search of one file does not name it in its results.
        arguments = text[:REACH].split("\n")[1:]
        return _WHOLE_FILE if any(map(is_secret_file, arguments)) else MATCHES
    context = FIELDS if 'value: "' in text or 'text: "' in text else 0
    if verbose_pattern(_ASKS_FOR_SECRET).search(tool):
        context |= EXPECTED
    return context


def _context_of_command(command: str) -> int:
    """Work out what a shell command may print or write."""
    lower_case = command.lower()
    context = MATCHES if any(map(lower_case.__contains__, _FILE_NAMING_PROGRAMS)) else 0
    if not _has_hint(lower_case):
        return context
    if _makes_or_prints_secret(command):
        context |= EXPECTED
    script = verbose_pattern(_HERE_DOCUMENT).sub(r"\g<rest_of_line>", command)
    prints_other_things = False
    for pipeline in _pipelines(script):
        flags = _context_of_pipeline(pipeline)
        context |= flags
        if not flags and pipeline[0][0] not in _QUIET_PROGRAMS:
            prints_other_things = True
    if not context & VARIABLES:
        return context & ~CERTAIN if prints_other_things else context
    if verbose_pattern(r"\n [ \t]* (?:export[ ])? \w+ =").search(script):
        # The command's own text gets this context too, and its own variables must stay.
        return context & MATCHES | EXPECTED
    if prints_other_things:
        return context & ~CERTAIN
    return context | _WHOLE_FILE


def _has_hint(command: str) -> bool:
    """Tell whether a command, in lower case, may have to do with secrets."""
    command = command.replace("env/", "")  # a folder such as .venv
    return any(map(command.__contains__, _HINTS))


def _makes_or_prints_secret(command: str) -> bool:
    """Tell whether a command, or a script in it, generates, decrypts or prints a secret."""
    if any(generator in command for generator in _GENERATORS):
        return True
    if "env" not in command.lower():
        return False
    return any(map(_is_secret_name, verbose_pattern(_PRINTS_VARIABLE).findall(command)))


def _is_secret_name(variable: str) -> bool:
    """Tell whether an environment variable holds a secret. PWD holds the working directory."""
    return variable != "PWD" and expected_after(variable) is not Expect.NOTHING


def _pipelines(script: str) -> list[list[list[str]]]:
    """Split a script roughly into pipelines, each of programs, each of which is a list of words."""
    # What NAME=$(…) runs prints nothing, so only the assignment is left of it.
    script = verbose_pattern(_CAPTURED).sub("=", script)
    # A quoted phrase is no command, but the variables in it may be printed.
    script = verbose_pattern(_QUOTED_PHRASE).sub(_variables_in, script)
    pipelines = []
    for line in verbose_pattern(r"[;\n] | && | \|\|").split(script):
        programs = [_words_of(command) for command in line.split("|")]
        if all(programs):
            pipelines.append(programs)
    return pipelines


def _variables_in(phrase: re.Match[str]) -> str:
    """Reduce a quoted phrase to the variables in it, since its other words are only prose."""
    return " ".join(["phrase", *verbose_pattern(r"\$ \{? \w+ \}?").findall(phrase[0])])


def _words_of(command: str) -> list[str]:
    """Return a command's words, without quotes, `2>FILE`, or a prefix such as `sudo` or `then`."""
    command = verbose_pattern(rf"\A \s*+ {_RUNNER}* | [ ] 2> [ ]? \S+").sub("", command[:REACH])
    return [word.strip("\"'") for word in command.split()]


def _context_of_pipeline(pipeline: list[list[str]]) -> int:
    """Work out what one pipeline prints or writes."""
    programs = [words[0].lower() for words in pipeline]
    context = 0
    for words in pipeline:
        if words[0].lower() not in _FILTERS:
            context = 0  # it does not pass its input on
        context |= _context_of_program(words)
    if context & VARIABLES and not _EXTRACTORS.isdisjoint(programs):
        context |= EXPECTED
    if any(word.startswith(">") for word in pipeline[-1]):
        return context & VARIABLES  # it prints nothing, but may write a file of secrets
    return context


def _context_of_program(words: list[str]) -> int:
    """Work out what one program prints or writes."""
    program, arguments = words[0].lower(), words[1:]
    if verbose_pattern(_LISTS_VARIABLES).fullmatch(" ".join(words)):
        return VARIABLES
    files = [path for path in _files_shown(program, arguments) if is_secret_file(path)]
    if files:
        lists_variables = all(
            verbose_pattern(_ENV_FILE).fullmatch(_file_name(path)) for path in files
        )
        return VARIABLES if lists_variables else VARIABLES | EXPECTED
    if program in ("echo", "printf", "printenv", "write-host", "write-output"):
        expanded = verbose_pattern(_EXPANDED_VARIABLE).findall(" ".join(arguments))
        names = arguments if program == "printenv" else expanded
        return EXPECTED | CERTAIN if any(map(_is_secret_name, names)) else 0
    if program in _CODE_PROGRAMS or any(map(verbose_pattern(_CODE_VERBS).search, words[:3])):
        return 0
    requests = [word for word in words if not verbose_pattern(_NO_REQUEST).search(word)]
    return EXPECTED if any(map(verbose_pattern(_ASKS_FOR_SECRET).search, requests)) else 0


def _files_shown(program: str, arguments: list[str]) -> list[str]:
    """Return the arguments that may be files which a program prints or writes."""
    operands = [word for word in arguments if not word.startswith("-")]
    if program in _SCRIPTED_PRINTERS:
        operands = operands[1:]
    elif program in ("echo", "printf"):
        operands = " ".join(operands).partition(">")[2].split()
    elif program not in _PRINTERS:
        return []
    return [word.strip("<>") for word in operands]


# Questions

_QUESTION_LENGTH = 1000  # characters at the end of a reply that are read
_SECRET_NOUNS = ("password", "passphrase", "pin", "key", "token", "secret", "credential")
_SECRET_NOUN = rf"(?<![a-z]) {any_of(*_SECRET_NOUNS)} s? \b (?: [ ] (?P<next_word>[a-z]+) )?"
_REQUEST = r"""\? | : \Z | \b (?: paste | provide | supply | send | give | share | enter | drop
    | copy | need | needs | tell | ask | asks | asking | let[ ]me[ ]know ) \b"""
_REFERRING_BACK = frozenset("it one them another yours value here".split())
# A sentence ends at a line break too, except before the items of a list.
_SENTENCE_END = r"(?<=[a-z`)][.?!]) \s+ | \n++ (?! [ ]* (?: [-*] | \d\. ) [ ] )"


def context_of_question(text: str) -> int:
    """Return the context for the user's message that follows this reply or question."""
    ending = text[-_QUESTION_LENGTH:].lower()
    if not any(noun in ending for noun in _SECRET_NOUNS):
        return 0
    previous = ""
    for sentence in verbose_pattern(_SENTENCE_END).split(ending):
        if verbose_pattern(_REQUEST).search(sentence) and _requests_secret(sentence, previous):
            return EXPECTED
        previous = sentence
    return 0


def _requests_secret(request: str, previous: str) -> bool:
    """Tell whether a request is for a secret, given the sentence before it."""
    choice = verbose_pattern(r"\b which [ ] (?:api[ ])? (?P<noun>[a-z]+)").search(request)
    if choice:
        return choice["noun"] in _SECRET_NOUNS  # unlike "Which commit added the token?"
    if _names_secret(request):
        return True
    # In "The token has expired. Can you make another?" the request names nothing itself.
    words = verbose_pattern("[a-z]+").findall(request)
    if _REFERRING_BACK.isdisjoint(words) or Meaning.ID in map(meaning_of, words):
        return False
    return _names_secret(previous)


def _names_secret(sentence: str) -> bool:
    """Tell whether a sentence speaks of a secret, and not of "token refresh" or "key bindings"."""
    for noun in verbose_pattern(_SECRET_NOUN).finditer(sentence):
        if not noun["next_word"] or meaning_of(noun["next_word"]) is not Meaning.OTHER:
            return True
    return False


# Finding the secrets that a context gives away

_QUOTED_VALUE = r""" " (?: \\. | [^"\\] ){0,8000}+ " | ' [^']{0,8000}+ ' """
_GREP_PREFIX = r"(?P<file> [\w./\\~-]{0,200}? ) (?: [:-]\d+[:-] | : )"
_VARIABLE = rf"""(?: \#[ ]* )? (?: export[ ] | declare[ ]-\w+[ ] )? [A-Za-z_][\w.-]*+ = (?!=)
    (?P<variable> {_QUOTED_VALUE} | [^\r\n]++ )"""
_SETTING = rf"""(?: "[\w.:/@-]++" | [A-Za-z_][\w.-]*+ ) (?: [ ]+=[ ]+ | :[ ] | (?<="): )
    (?P<setting> {_QUOTED_VALUE} | [^\s(){{}}\[\]|>]++ (?= [ ]*+ (?: [ ]\# | \r?$ ) ) )"""
_LISTED_LINE = rf"(?m) ^ (?:{_GREP_PREFIX})?? {MARGIN} (?: {_VARIABLE} | {_SETTING} )"
# Parts of the names of secret files. They are faster to find than each line is to read.
_FILE_HINTS = (r"\.env", r"cre (?: t | dentials )")
_DIFF = (
    r"\+\+\+[ ] (?P<file>\S++) .*+ (?P<lines> (?: \n (?! ---[ ] | \+\+\+[ ] ) [-+@\\ ] .*+ )*+ )"
)
_ONE_WORD = r"\s*+ (?: \d++[→\t] )? (?P<word> \S{4,400}+ ) \s*+"
_SECRET_FIELD = r"""(?i) (?P<name> password | passphrase | secret | token | api[ _-]?key )
    (?: [ _-] (?: input | field | textbox | box ) )? \W{0,3} \Z"""
_ARGUMENT = r"""(?m) ^ (?P<is_filled_in> (?: value | text ): [ ] )? .+"""
_PROMPT = r"\$[ ] (?P<command> [a-z].*+ ) (?P<output> (?: \n (?! ``` | .{0,80}?\$[ ] ) .*+ )*+ )"


def secrets_in_context(text: str, context: int) -> list[Found]:
    """Find the values that are secrets because of the context, whatever they look like."""
    found = []
    if context & VARIABLES:
        found += _listed_values(text, with_settings=bool(context & SETTINGS))
    if context & EXPECTED and not found:
        found += _only_word(text, is_certain=bool(context & CERTAIN))
    if context & MATCHES:
        found += _values_in_matches(text)
    if context & FIELDS:
        found += _values_in_fields(text)
    return found


def pasted_outputs(text: str) -> list[tuple[int, int, int]]:
    """Return the start, end and context of each telling output in a pasted terminal."""
    outputs = []
    for prompt in verbose_pattern(_PROMPT).finditer(text):
        context = _context_of_command(prompt["command"])
        if context:
            outputs.append((prompt.start("output"), prompt.end("output"), context))
    return outputs


def _listed_values(text: str, with_settings: bool) -> list[Found]:
    """Find the value on each line of a listing."""
    found = []
    for line in verbose_pattern(_LISTED_LINE).finditer(text):
        if line["variable"] or with_settings:
            found += _listed_value(line)
    return found


def _values_in_matches(text: str) -> list[Found]:
    """Find the values from a file of secrets in a search's results or in a diff."""
    found = []
    for line_start in _lines_with_file_hint(text):
        diff = verbose_pattern(_DIFF).match(text, line_start)
        if diff and is_secret_file(diff["file"]):
            for changed in verbose_pattern(_LISTED_LINE).finditer(text, *diff.span("lines")):
                found += _listed_value(changed)
        line = verbose_pattern(_LISTED_LINE).match(text, line_start)
        if line and line["file"] and is_secret_file(line["file"]):
            found += _listed_value(line)
    return found


def _lines_with_file_hint(text: str) -> set[int]:
    """Return the starts of the lines that may name a file of secrets."""
    starts = set()
    for hint in _FILE_HINTS:
        for rest_of_line in verbose_pattern(hint + ".*").finditer(text):
            starts.add(text.rfind("\n", 0, rest_of_line.start()) + 1)
    return starts


def _listed_value(line: re.Match[str]) -> list[Found]:
    """Return the value of a line in a file of secrets. Most are harmless, and are not listed."""
    group = "variable" if line["variable"] else "setting"
    value = line[group].strip("\"'")
    if value in ("", REDACTED) or is_placeholder(value):
        return []
    start = line.string.index(value, line.start(group))
    if not is_distinctive(value):
        return [Found(start, start + len(value))]
    return [Found(start, start + len(value), SETTING, _is_key_or_password(value))]


def _is_key_or_password(value: str) -> bool:
    """Tell whether a listed value is a secret, and no host, path, commit or id."""
    is_short_hash_or_uuid = verbose_pattern(
        r"(?i) [\da-f]{,15} | [\da-f]{8}-[\da-f-]{27}"
    ).fullmatch(value)
    if is_short_hash_or_uuid or is_commit(value) or verbose_pattern(r"[/\\:.]").search(value):
        return False
    return look_of(value) in (Look.GENERATED, Look.HASH, Look.CHOSEN)


def _only_word(text: str, is_certain: bool) -> list[Found]:
    """If a text is a single word that can be the expected secret, return that."""
    match = verbose_pattern(_ONE_WORD).fullmatch(text)
    if not match or REDACTED in text or is_placeholder(match["word"]):
        return []
    word = match["word"]
    if not is_certain and not _can_be_secret(word):
        return []
    spreads = is_distinctive(word) and (is_certain or not is_commit(word))
    return [Found(match.start("word"), match.end("word"), "secret", spreads)]


def _can_be_secret(word: str) -> bool:
    """Tell whether a word is more like a password or a PIN than like an ordinary answer."""
    if word.isdigit() or is_distinctive(word):
        return True
    return word.isalnum() and len(word) >= 6 and not is_words(word)  # hunter2


def _values_in_fields(text: str) -> list[Found]:
    """Find what a tool fills into a field that an earlier argument calls a password or a key."""
    found = []
    field = ""
    for argument in verbose_pattern(_ARGUMENT).finditer(text):
        if not argument["is_filled_in"]:
            label = verbose_pattern(_SECRET_FIELD).search(argument[0][-60:])
            field = label["name"] if label else field
        elif field:
            found += value_at(text, argument.end("is_filled_in"), field, Expect.ANYTHING)
            field = ""
    return found
