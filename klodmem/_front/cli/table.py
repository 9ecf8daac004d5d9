"""Every command of `klodmem`, in the order in which the help lists them.

The parser, the help and `docs/reference.md` are all made from this table. It imports no handler.
After changing it, run `python .ci/reference.py`.
"""

from klodmem._front.cli.command import JSON, TIME, Command, Flag

_KEYWORD_ONLY = Flag("keyword-only", "skip the optional search by meaning and reranking")
_YES = Flag("yes", "do not ask")
_UNDO = Flag("undo", "take one back; without a name, the latest")

COMMANDS = (
    Command(
        "search",
        "finding:search",
        "search memory and history; - reads the query from standard input",
        operands="[QUERY...]",
        more_flags="tool_flags:search_flags",
        flags=(
            Flag("memory", "only memory"),
            Flag("history", "only history"),
            _KEYWORD_ONLY,
            JSON,
        ),
        example='"flaky login test" --project . --since 2w',
        is_everyday=True,
    ),
    Command(
        "browse",
        "browse:browse",
        "pick a session, searching as you type",
        operands="[QUERY...]",
        flags=(Flag("demo", "browse the invented history of `klodmem demo`"),),
        example="flaky test",
        is_everyday=True,
    ),
    Command(
        "sessions",
        "sessions:sessions",
        "list sessions, or find those that did a task",
        operands="[QUERY...]",
        more_flags="tool_flags:session_flags",
        flags=(
            Flag("markdown", "the work by day and project; by default of the last 7 days"),
            Flag("all", "on a screen, also list the sessions that a program ran"),
            JSON,
        ),
        example="last week --markdown",
        is_everyday=True,
    ),
    Command(
        "fix",
        "fix:fix",
        "show what fixed an error before; reads a log from standard input",
        operands="[ERROR...]",
        example='"connection refused"',
        is_everyday=True,
    ),
    Command(
        "show",
        "reading:show",
        "read a hit, a range, a note or a session's outline, by ref or words",
        operands="WORDS...",
        flags=(
            Flag("raw", "only the message's text, the command, or the file that was written"),
            Flag("offset", "go on where a page ended", "N"),
            JSON,
        ),
        example="68029492:400-440",
        is_everyday=True,
    ),
    Command(
        "resume",
        "resume:resume",
        "reopen a session in its agent; flags after -- go to the agent",
        operands="[WORDS...]",
        flags=(
            Flag(
                "in",
                "start a new session in this agent, with a hand-over",
                "AGENT",
                attribute="agent",
            ),
            Flag("print", "only print the command"),
        ),
        example="flaky login test -- --model opus",
        is_everyday=True,
        passes_on=True,
    ),
    Command(
        "export",
        "reading:export_session",
        "print a session or a range as Markdown, by ref or words",
        operands="WORDS...",
        flags=(
            Flag(
                "brief", "only the prompts and each turn's last reply, with ~ for the home folder"
            ),
            Flag("full", "add calls and their output"),
        ),
        example="68029492 > session.md",
        is_everyday=True,
    ),
    Command(
        "projects",
        "projects:projects",
        "list projects, with the branch and the work left open in each",
        flags=(Flag("all", "on a screen, also list those that do not fit"), JSON),
        is_everyday=True,
    ),
    Command(
        "memory",
        "memory:memory",
        "list what Claude knows, or check its notes",
        operands="[ACTION]",
        actions={"check": "report what is wrong with the notes; exit 1 if there is a finding"},
        flags=(
            Flag("project", "only this project; . is the current one", "NAME"),
            Flag("type", "only notes of this type, such as feedback", "TYPE"),
            JSON,
        ),
        example="check --project .",
        is_everyday=True,
    ),
    Command(
        "save",
        "notes:save",
        "save a note; - reads it from standard input",
        operands="[TEXT...]",
        example='"Staging needs the VPN"',
    ),
    Command(
        "forget",
        "forget:forget",
        "remove a message, range, session or note",
        operands="[REF]",
        flags=(
            Flag("matching", "all that has this text, now or later, in any letter case", "TEXT"),
            Flag("vanished", "all that is hidden because it left the agent's files early"),
            _YES,
            Flag("list", "list what is forgotten"),
            _UNDO,
            JSON,
        ),
        example='--matching "Project Osprey"',
    ),
    Command(
        "ignore",
        "forget:ignore",
        "purge a project and keep it out",
        operands="[PROJECT]",
        flags=(
            Flag("keep", "spare its archive"),
            _YES,
            Flag("list", "list what is ignored"),
            _UNDO,
            JSON,
        ),
        example="~/code/client-work",
    ),
    Command(
        "secrets",
        "secrets:secrets",
        "list where secrets were redacted",
        flags=(
            Flag("project", "only in this project", "NAME"),
            Flag("since", "only from this time on", TIME),
            Flag("all", "list every value and file, not only the likeliest"),
            Flag("allow", "say that this is no secret (- reads standard input)", "VALUE"),
            JSON,
        ),
        example="--since 30d",
    ),
    Command(
        "archive",
        "archive:archive",
        "set up, check or move the archive, or restore hidden sessions",
        operands="ACTION [WORDS...]",
        actions={
            "on": "keep every session searchable, even one that you delete",
            "off": "copy nothing new",
            "default": "keep every session, and hide those that vanish early",
            "check": "read the archive, mend what can be mended, and name the rest",
            "restore [REF...]": "show hidden sessions again; with no ref, all of them",
            "folder [DIR]": "print the archive's folder, or move this machine's part to DIR",
        },
        flags=(
            Flag("list", "with restore, only name the hidden sessions"),
            Flag("notes", "with restore, deleted notes too"),
            JSON,
        ),
        example="restore --list",
    ),
    Command(
        "guard",
        "notes:guard",
        "fail if the staged git change holds an index or a note's lines",
    ),
    Command(
        "demo",
        "demo:demo",
        "try klodmem on a small invented history",
        operands="[QUERY...]",
        example='"conection refused"',
    ),
    Command("status", "status:status", "show what is indexed"),
    Command("doctor", "doctor:doctor", "check the set-up, and give the fix for each finding"),
    Command(
        "agents",
        "agents:agents",
        "list other coding agents, or turn reading them on or off",
        operands="[ACTION] [NAMES...]",
        actions={
            "on [NAMES...]": "read these agents; with no name, all that are found",
            "off [NAMES...]": "stop reading these agents; with no name, all of them",
        },
        example="on codex",
    ),
    Command(
        "config",
        "config:config",
        "show the settings in force",
        flags=(Flag("init", "write a commented file"), JSON),
    ),
    Command(
        "index",
        "upkeep:index",
        "catch up with all files, and exit",
        flags=(Flag("rebuild", "start afresh"), JSON),
    ),
    Command(
        "eval",
        "scoring:evaluate",
        "score search on questions with known answers",
        operands="QUESTIONS",
        flags=(
            Flag("misses", "list the questions with no answer in the first five"),
            _KEYWORD_ONLY,
            JSON,
        ),
        example="questions.jsonl",
    ),
    Command(
        "serve",
        "serve:serve",
        "serve MCP on standard input and output (the default)",
        flags=(),
    ),
    Command(
        "hook",
        "hook:hook",
        "answer one Claude Code hook event; for the plugin",
        flags=(),
    ),
)
