"""What holds for every agent."""

import os
import shutil
import subprocess
import sys

import pytest

from klodmem._agents import find_caller
from klodmem._config import Places
from klodmem._model import Caller
from klodmem._search.request import parse_request
from tests.sources.agents import (
    DIALECTS,
    FOLDERS,
    OTHER_DIALECTS,
    OTHERS,
    Claude,
    Codex,
    Copilot,
    Gemini,
    OldCodex,
    OpenCode,
    Pi,
    skipped,
    start,
)
from tests.support import eventually, refs

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)
other_agents = pytest.mark.parametrize("dialect", OTHER_DIALECTS)


def described(home, word, **filters):
    return [
        (hit["ref"], hit["role"], hit["kind"], hit["count"]) for hit in home.hits(word, **filters)
    ]


def found_by(home, caller, query):
    results = home.engine().search(["history"], parse_request({"query": query}, "history"), caller)
    return [hit.ref for hit in results.hits]


@every_dialect
def test_everything_is_found_once_with_its_true_speaker(home, dialect):
    s = start(home, dialect)
    s.inject("walrus")
    expected = {
        "aardvark": (s.user("aardvark"), "user", "message", 1),
        "badger": (s.say("badger"), "assistant", "message", 1),
        "echidna": (s.run("make", "echidna"), "tool", "output", 1),
        "ferret": (s.run("make", "ferret", error=True), "tool", "error", 1),
        "gazelle": (s.edit("src/zoo.py", "none", "gazelle"), "assistant", "call", 1),
    }
    s.interrupt()
    correction = s.user("no, the heron")
    assert {word: described(home, word) for word in expected} == {
        word: [hit] for word, hit in expected.items()
    }
    assert home.refs("walrus") == []
    assert home.refs(kind="correction") == [correction]
    assert home.refs(file="src/zoo.py") == [expected["gazelle"][0]]
    assert {(hit["agent"], hit["session"], hit["project"]) for hit in home.hits("badger")} == {
        (s.agent, s.id, "app")
    }


@every_dialect
def test_a_session_has_its_title_edits_commits_and_fixes(home, dialect):
    s = start(home, dialect)
    s.user("Mend the build")
    s.run("make", "error: quokka.h is missing", error=True)
    s.edit("Makefile", "zoo", "quokka")
    s.run("make", "built")
    s.run("git commit -am 'Find the header'", "[main 1a2b3c4] Find the header\n 1 file changed")
    s.say("Done.")
    home.ask()
    s.title("Header hunt")
    for _ in home.rebuilt_too():
        listed = home.reply(session=s.handle)
        assert "Header hunt" in listed and "1a2b3c4" in listed and "Makefile" in listed
        assert "Makefile" in home.reply("quokka.h is missing", kind="error")


@every_dialect
def test_a_search_finds_neither_its_own_turn_nor_an_earlier_search(home, dialect):
    s = start(home, dialect)
    earlier = s.user("our quokka decision")
    s.say("Noted.")
    asking = s.user("remind me of the quokka decision")
    for caller in (Caller(s.cwd, s.id, agent=s.agent), Caller(s.cwd, agent=s.agent)):
        assert found_by(home, caller, "quokka") == [earlier]
    s.search("quokka")
    assert found_by(home, Caller("/elsewhere", "a stale id", agent=s.agent), "quokka") == [earlier]
    assert sorted(home.refs("quokka")) == sorted([earlier, asking])


@other_agents
def test_a_client_of_unknown_name_is_the_session_that_waits_for_klodmem(home, dialect):
    s = start(home, dialect)
    ref = s.user("where is the quokka?")
    assert found_by(home, Caller(s.cwd), "quokka") == [ref]
    s.search("quokka")
    assert found_by(home, Caller(s.cwd), "quokka") == []


def test_another_sessions_open_turn_is_found(home):
    busy = start(home, Codex)
    ref = busy.user("feed the quokka")
    for caller in (
        Caller(busy.cwd, "new", agent="codex"),
        Caller(busy.cwd, agent="pi"),
        Caller("/b", agent="codex"),
    ):
        assert found_by(home, caller, "quokka") == [ref]


def test_each_agent_is_known_by_its_client_or_its_shell():
    def who(environ, client="", meta=None):
        caller = find_caller(Places({"CLAUDE_CODE_SESSION_ID": "outer", **environ}), client, meta)
        return caller.agent, caller.session

    assert (
        who({}, "codex-mcp-client", {"threadId": "t"})
        == who({"CODEX_THREAD_ID": "t"})
        == ("codex", "t")
    )
    assert who({}, "github-copilot-developer") == who({"COPILOT_CLI": "1"}) == ("copilot", "")
    assert who({"PI_CODING_AGENT": "true"}) == ("pi", "")
    assert who({"CODEX_THREAD_ID": "t"}, "claude-code") == ("claude", "outer")


@pytest.mark.parametrize("dialect", [Claude, OldCodex, OpenCode, Pi])
def test_a_forks_copied_history_counts_once_and_outlives_its_parent(home, dialect):
    parent = start(home, dialect)
    ref = parent.user("the quokka plan")
    parent.run("make", "no wombat", error=True)
    fork = parent.fork()
    own = fork.user("a numbat instead")
    assert [(hit["ref"], hit["count"]) for hit in home.hits("quokka")] == [(ref, 1)]
    assert [hit["count"] for hit in home.hits("wombat")] == [1]
    assert home.refs("numbat") == [own]
    home.configure(agents=OTHERS, archive=False)
    parent.delete()
    assert [ref.partition(":")[0] for ref in home.refs("quokka")] == [fork.handle]


@pytest.mark.parametrize("dialect", [Codex, Pi])
def test_sessions_of_one_minute_keep_their_own_refs(home, dialect):
    first = start(home, dialect)
    ref = first.user("a quokka")
    assert home.refs("quokka") == [ref]
    second = start(home, dialect)
    second.user("a wombat")
    assert first.id[:8] == second.id[:8]
    assert home.refs("quokka") == [ref]
    assert "a quokka" in home.reply(ref=ref) and "a wombat" in home.reply(ref=second.id)


@other_agents
def test_an_agent_is_read_only_when_asked_for(home, dialect):
    home.configure()
    ref = start(home, dialect).user("a quokka")
    assert home.refs("quokka") == [] and "klodmem agents on" in home.reply("quokka")
    home.configure(agents=[dialect.agent])
    assert refs(home.reply("quokka")) == home.refs("quokka", agent=dialect.agent) == [ref]
    assert home.refs("quokka", agent="claude") == []
    home.configure()
    assert home.refs("quokka") == []


@pytest.mark.parametrize("dialect", [Codex, Copilot, Gemini, Pi])
def test_an_unknown_record_is_counted_and_stops_nothing(home, dialect):
    s = start(home, dialect)
    s.write(type="hologram", payload={}, data={})
    s.raw(b"{broken\n")
    ref = s.user("a quokka")
    assert home.refs("quokka") == [ref]
    assert skipped(home) == {"unknown type hologram", "damaged lines"}


@other_agents
def test_secrets_are_redacted_and_the_archive_keeps_the_rest(home, dialect):
    home.configure(agents=OTHERS, archive=True)
    s, secret = start(home, dialect), "ghp_" + "Zq7Kd2Lm9Xw4Tb6Rn8Vc3Hs5Jf1Gp0Ya2Ue4"
    ref = s.user(f"the quokka's key is {secret}")
    s.run("cat .env", "MAIL=swordfish9")
    home.ask()
    s.delete()
    for _ in home.rebuilt_too():
        assert [(hit["ref"], hit["agent"]) for hit in home.hits("quokka")] == [(ref, s.agent)]
    assert not home.holds(secret[4:]) and not home.holds("swordfish9")


@other_agents
def test_an_extra_root_may_be_any_agents(home, dialect):
    home.configure(agents=OTHERS, extra_roots=["~/desktop"])
    ref = start(home, dialect, root=home.path / "desktop").user("a quokka")
    assert [(hit["ref"], hit["origin"]) for hit in home.hits("quokka")] == [
        (ref, str(home.path / "desktop"))
    ]


def test_a_folder_is_one_project_and_its_instruction_files_are_memory(home):
    shop = home.write("shop/AGENTS.md", "quokka in the project").parent
    home.write("shop/.github/copilot-instructions.md", "quokka for one agent")
    own = [
        ".codex/AGENTS.md",
        ".codex/memories/MEMORY.md",
        ".copilot/copilot-instructions.md",
        ".pi/agent/AGENTS.md",
    ]
    for name in own:
        home.write(name, f"quokka in {name}")
    written = [
        start(home, dialect, shop).user(f"wombat {number}")
        for number, dialect in enumerate(DIALECTS)
    ]
    assert sorted(home.refs("wombat", project="shop")) == sorted(written)
    assert len(home.hits("quokka", corpus="memory")) == 2 + len(own)


@pytest.mark.slow
@other_agents
def test_the_commands_work_on_every_agent(home, cli, dialect):
    shop = home.write("shop/README.md", "").parent
    s = start(home, dialect, shop)
    ref = s.user("a quokka")
    s.say("a wombat")
    command = {
        "codex": f"codex resume {s.id}",
        "copilot": f"copilot --resume {s.id}",
        "gemini": f"gemini --resume {s.id}",
        "opencode": f"opencode --session {s.id}",
        "pi": "pi --session ",
    }[s.agent]
    assert command in cli("resume", s.handle, "--print").replace("'", "")  # PowerShell's quotes
    assert "a wombat" in cli("export", s.handle)
    cli("forget", ref, "--yes")
    for _ in home.rebuilt_too():
        assert home.refs("quokka") == [] and home.refs("wombat")
    cli("ignore", shop, "--yes")
    assert home.refs("wombat") == []


@pytest.mark.slow
def test_a_running_server_notices_an_agents_first_session(home, serve):
    home.configure(agents=OTHERS)
    serve()
    eventually(home.is_watched)
    for dialect in OTHER_DIALECTS:
        start(home, dialect).user(f"quokka of {dialect.agent}")
    eventually(lambda: all("a row" in home.holds(f"quokka of {agent}") for agent in OTHERS))


@pytest.mark.parametrize(
    ("dialect", "variable"),
    [(Codex, "CODEX_HOME"), (Copilot, "COPILOT_HOME"), (Pi, "PI_CODING_AGENT_DIR")],
)
def test_a_variable_moves_an_agents_folder(home, dialect, variable):
    ref = start(home, dialect).user("a quokka")
    moved = shutil.move(home.path / FOLDERS[dialect.agent], home.path / "moved")
    assert home.found("quokka", env={**os.environ, variable: str(moved)}) == [ref]


def test_a_repositorys_address_makes_its_sessions_one_project(home):
    git = {"repository_url": "git@example.com:zoo/shop.git"}
    start(home, Codex, "/gone/a1/shop", git=git).user("a quokka")
    copilot = start(home, Copilot, "/gone/elsewhere")
    context = {"cwd": copilot.cwd, "repository": "zoo/shop", "repositoryHost": "example.com"}
    copilot.event("session.start", context=context)
    copilot.user("another quokka")
    assert len(home.hits("quokka", project="shop")) == 2


def test_listing_every_agents_files_loads_no_reader(home):
    for dialect in DIALECTS:
        start(home, dialect).user("a quokka")
    program = """if True:
        import sys
        from klodmem._agents import AGENTS
        from klodmem._config import Places
        from klodmem._disk.listing import Listing
        listing = Listing()
        for agent in AGENTS.values():
            agent.list_root(listing, Places(), "")
        print(len(listing.files), "klodmem._agents.reader" in sys.modules)
    """
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert printed.stdout.split() == [str(len(DIALECTS)), "False"], printed.stderr
