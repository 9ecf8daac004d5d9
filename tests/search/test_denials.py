"""Nothing that klodmem holds is denied."""

import pytest

from klodmem._model import Caller
from klodmem._search.request import parse_request


@pytest.mark.parametrize("order", ["relevance", "newest"])
def test_a_sessions_own_id_finds_it(home, order):
    session = home.session()
    first = session.user("Feed the quokka")
    session.claude("Done.")
    for query in (session.id, session.handle, f"what happened in {session.id}?"):
        answer = home.ask(query, order=order)
        assert answer["hits"][0]["ref"] == first
        assert answer["match"] == "the session with that id"
        assert not any("Not in any" in notice for notice in answer["notices"])
    assert home.refs(session.id, role="tool") == []


@pytest.mark.parametrize("order", ["newest", "oldest"])
def test_a_word_that_is_only_in_a_title_is_found_by_time(home, order):
    firsts = []
    for days in (0, 1):
        session = home.session(days=days)
        firsts.append(session.user(f"Hello on day {days}"))
        session.title(f"Quokka migration, part {days}")
    assert home.refs("quokka", order=order) == sorted(
        firsts, key=firsts.index, reverse=order == "newest"
    )


def test_a_heading_of_the_memory_index_is_found(home):
    home.memory_file("MEMORY.md", "# Index\n\n## Quokka care\n\n- [Feeding](feeding.md)\n")
    assert home.notes("quokka care") == ["MEMORY"]


def test_words_that_were_all_corrected_and_found_are_a_good_match(home):
    ref = home.session().claude("Each commit gets a checkpoint trailer.")
    answer = home.ask("checkpiont trailr")
    assert answer["hits"][0]["ref"] == ref
    assert answer["match"] == "all words, once corrected"


@pytest.mark.parametrize("has_other_error", [False, True])
def test_a_search_for_an_error_names_a_plain_message_that_has_the_line(home, has_other_error):
    session = home.session()
    if has_other_error:
        session.run("make", "error: the pool is closed", error=True)
    told = session.claude("It said 'quokka pool exhausted after 3 tries', so I raised the limit.")
    reply = home.reply("quokka pool exhausted after 3 tries", kind="error")
    assert f"{told} has this text" in reply
    assert "raised the limit" in reply
    assert "never have come up" not in reply


def test_a_plain_message_is_not_named_if_an_error_has_the_line(home):
    session = home.session()
    session.run("make", "error: quokka pool exhausted", error=True)
    session.claude("It said: quokka pool exhausted.")
    assert "has this text" not in home.reply("quokka pool exhausted", kind="error")


def test_a_pasted_log_of_any_size_leads_to_its_error(home):
    failure = home.session().run("make", "ld: error: cannot find -lquokka", error=True)
    passing = "".join(f"test_{number} ... ok\n" for number in range(5000))
    log = f"{passing}ld: error: cannot find -lquokka\n{passing}"
    assert home.refs(log, kind="error") == [failure]


def test_what_compaction_dropped_from_the_running_turn_is_found(home):
    session = home.session()
    session.user("Count the animals")
    dropped = session.run("count", "there are 17 quokkas")
    session.user("So far we have counted quokkas.", isCompactSummary=True)
    session.claude("How many quokkas were there?")
    session.call("mcp__klodmem__search_history", query="quokkas")
    request = parse_request({"query": "quokkas"}, "history")
    results = home.engine().search(["history"], request, Caller(session.cwd, session.id))
    assert [hit.ref for hit in results.hits] == [dropped]


def test_a_reply_that_gives_a_command_is_not_buried_by_the_calls_around_it(home):
    for number in range(20):
        busy = home.session()
        busy.run(f"git push origin --delete old-{'x' * number}", "remote: deleted refs/heads/old")
    session = home.session(days=-1)
    session.user("is there a git command to delete remote refs by wildcard?")
    reply = session.claude("Yes:\n```\ngit ls-remote origin 'refs/tmp/*' | xargs git push -d\n```")
    assert reply in home.refs("git command delete remote refs wildcard", limit=5)
