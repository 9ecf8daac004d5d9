"""Reading by ref: what a page gives in full, what it folds, and which refs lead where."""

import random
import re
import shutil
import sys

import pytest

from klodmem._answers.results import Resume
from klodmem._errors import NotFoundError, UsageError
from klodmem._front.render.pages import render_page
from klodmem._front.render.resume import resume_command
from klodmem._front.render.style import Style
from klodmem._model import Caller
from klodmem._search.request import Request
from tests.support import Session, refs, slug

LOG = "\n".join(f"row {number} of the log" for number in range(60))


def quoted(page):
    return "\n".join(line[2:] for line in page.split("\n") if line.startswith("| "))


def test_talk_is_whole_and_tool_traffic_is_a_line_each(home):
    session = home.session()
    question = session.user("Why is it slow? " + "Some detail. " * 80 + "That is all.")
    output = session.run("cat log", LOG)
    answer = session.claude("It scans each row. " * 120 + "So add an index.")
    for page in (
        home.reply(ref=answer),
        home.reply(ref=question),
        home.reply(ref=f"{session.handle}:1-4"),
    ):
        assert "That is all." in page
        assert "So add an index." in page
        assert "row 59" not in page
        assert (
            f"\n{session.handle}:2 call Bash cat log\n{output} output row 0 of the log row 1"
            in page
        )


def test_a_compaction_summary_is_folded_unless_it_is_asked_for(home):
    session = home.session()
    question = session.user("Go on")
    summary = session.user("So far we did much. " * 100 + "That is all.", isCompactSummary=True)
    assert f"{summary} summary So far" in home.reply(ref=question)
    assert "That is all." not in home.reply(ref=question)
    assert "That is all." in home.reply(ref=summary)


def test_a_call_or_output_that_is_asked_for_is_not_folded(home):
    session = home.session()
    session.user("Show the log")
    output = session.run("cat log", LOG)
    for ref in (output, f"{session.handle}:2", f"{session.handle}:2-3"):
        assert f"Bash cat log\n{LOG}" in quoted(home.reply(ref=ref))


def test_a_cut_neighbour_names_where_its_rest_is(home):
    session = home.session()
    long = session.claude("A long answer. " * 400 + "The end.")
    page = home.reply(ref=session.user("Thanks"))
    (offset,) = re.findall(rf"The rest: ref={long} offset=(\d+)", page)
    start = quoted(page).removesuffix("\nThanks")
    assert (
        start + quoted(home.reply(ref=long, offset=offset)) == "A long answer. " * 400 + "The end."
    )


def test_the_tail_of_a_session(home):
    session = home.session()
    written = []
    for number in range(30):
        written.append(session.user(f"message {number} " + "pad " * 200))
        session.record(type="progress")
    assert refs(home.reply(ref=f"{session.handle}:-5")) == written[-5:]
    full = home.reply(ref=f"{session.handle}:-500")
    assert refs(full) == written[-len(refs(full)) :] != written
    assert "The page is full" in full
    with pytest.raises(UsageError, match="HANDLE:-COUNT"):
        home.reply(ref=f"{session.handle}:-0")


@pytest.mark.parametrize("seed", range(3))
def test_paging_either_way_shows_every_message_once(home, seed):
    pick, session = random.Random(seed), home.session()
    for number in range(50):
        text = f"message {number}\n" + "a line\n" * pick.choice([0, 5, 200, 2000])
        pick.choice(
            [
                session.user,
                session.claude,
                lambda text: session.run("make", text),
                lambda text: session.run("make", text),
            ]
        )(text)
    written = [
        f"{session.handle}:{line + 1}" for line in range(session.path.read_bytes().count(b"\n"))
    ]
    start = home.reply(ref=pick.choice(written))
    seen = refs(start)
    for step in ("Before", "After"):
        page = start
        while link := re.search(rf"(?m)^{step}: ref=(\S+)", page):
            page = home.reply(ref=link[1])
            assert len(page) <= 20_000
            seen = refs(page) + seen if step == "Before" else seen + refs(page)
    assert seen == written


def test_output_and_a_long_block_in_a_note_are_as_written(home):
    output = '{"ok": true}\nwrote C:\\temp\\report.txt'
    assert output in quoted(home.reply(ref=home.session().run("report", output)))
    block = (
        "```yaml\n"
        + "".join(f"service_{n}:\n    image: app\n    ports: [{n}]\n" for n in range(150))
        + "```"
    )
    assert quoted(home.reply(ref=str(home.memory("stack", block)))) == block


def test_an_archived_excerpt_is_called_one(home):
    home.configure(archive=True)
    session = home.session()
    prompt = session.user("Show the log")
    output = session.run("cat log", LOG * 20)
    assert "an excerpt" not in home.reply(ref=output)
    shutil.rmtree(home.projects)
    home.delete_index()
    assert "Only an excerpt is left" in home.reply(ref=output)
    assert f"{output} output [only an excerpt is left]" in home.reply(ref=prompt)


def test_two_subagents_with_one_id_get_two_refs_and_the_first_stays_valid(home):
    def subagent(parent, text):
        parent.user("Delegate")
        path = parent.path.with_suffix("") / "subagents" / "agent-a1b2c3d.jsonl"
        Session(path, parent.id, parent.cwd, parent.clock).claude(text)

    subagent(home.session("shop"), "the quokka")
    assert home.refs("quokka") == ["a1b2c3d:1"]
    subagent(home.session("site", days=1), "the wombat")
    for _ in home.rebuilt_too():
        (first,), (second,) = home.refs("quokka"), home.refs("wombat")
        pages = [quoted(home.reply(ref=ref)) for ref in ("a1b2c3d:1", first, second)]
        assert pages == ["the quokka", "the quokka", "the wombat"]


def test_a_continued_session_is_resumed_where_it_went_on(home):
    old = home.session()
    ref = old.user("the quokka")
    new = old.fork()
    new.user("and the wombat")
    old.record(type="continued-in", continuedInSessionId=new.id)
    page = home.reply(ref=ref)
    assert re.search(rf"Resume: .*--resume '?{new.id}", page)
    assert f"Continued in: ref={new.handle}" in page


def test_the_resume_command_for_powershell(monkeypatch):
    resume = Resume(
        r"C:\Ada's [shop]", ("claude", "--resume", "1e5"), {"CLAUDE_CONFIG_DIR": r"D:\work"}
    )
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        command = resume_command(resume)
    assert command == (
        r"Set-Location -LiteralPath 'C:\Ada''s [shop]'; "
        r"if ($?) { $env:CLAUDE_CONFIG_DIR = 'D:\work'; claude --resume '1e5' }"
    )


def follow(home, reply, step):
    """Every page from this one on."""
    while True:
        yield reply
        if not (link := re.search(rf"^{step}: ref=(\S+)(?: offset=(\d+))?", reply, re.MULTILINE)):
            return
        reply = home.reply(ref=link[1], offset=link[2])


def test_reading_on_from_a_hit_misses_nothing(home):
    session = home.session()
    written = [
        (session.user if n % 2 else session.claude)(f"message {n} " + "pad " * 200)
        for n in range(120)
    ]
    for _ in home.rebuilt_too():
        page = home.reply(ref=written[60])
        assert session.id in page
        assert str(session.path) in page
        assert "claude --resume" in page
        before, after = (
            [refs(p) for p in follow(home, page, step)] for step in ("Before", "After")
        )
        assert set(written) == {ref for page in before + after for ref in page}
        assert [
            ref
            for page in follow(home, home.reply(ref=session.handle), "After")
            for ref in refs(page)
        ] == written
        whole = follow(home, home.reply(ref=f"{session.handle}:1-120"), "After")
        assert [ref for page in whole for ref in refs(page)] == written


@pytest.mark.parametrize("saved_aside", [False, True])
def test_reading_into_long_output(home, saved_aside):
    session, output = (
        home.session(),
        "\n".join(f"row {number} of the log" for number in range(3000)),
    )
    if saved_aside:
        home.write(session.path.with_suffix("") / "tool-results/big.txt", output)
        saved = f"/old/{slug(session.cwd)}/tool-results/big.txt"
        output = f"<persisted-output>\nFull output saved to: {saved}\n</persisted-output>"
    ref = session.run("cat log", output)
    pages = list(follow(home, home.reply(ref=ref), "Rest of this text"))
    assert len(pages) > 3
    assert all(len(page) <= 20_000 for page in pages)
    assert "row 1500 of" in "".join(pages)
    assert "row 2999 of" in pages[-1]


def test_reading_a_long_note_page_by_page(home):
    path = home.memory("long", "\n\n".join(f"## Part {n}\n" + "text " * 300 for n in range(40)))
    pages = "".join(follow(home, home.reply(ref=f"{path}:1"), "After"))
    assert re.findall(r"## Part (\d+)", pages) == [str(n) for n in range(40)]


def test_a_message_comes_with_what_was_said_next_to_it_and_no_more(home):
    session = home.session()
    written = []
    for number in range(5):
        written.append(session.user(f"Question {number}. " + "Some detail. " * 60))
        session.run("cat log", LOG)
        written.append(session.claude(f"Answer {number}. " + "Some reason. " * 60))
    page = home.reply(ref=written[5])
    assert [ref for ref in refs(page) if ref in written] == written[4:7]
    assert len(refs(page)) == 5
    assert quoted(page).count("Some detail.") == 120
    assert page.count("Some reason.") == 60


def test_a_long_output_is_read_where_the_query_matches(home):
    rows = [f"row {number} of the log" for number in range(3000)]
    rows[2000] = "the quokka escaped"
    ref = home.session().run("cat log", "\n".join(rows))
    start = render_page(home.engine().read(Request(ref=ref), Caller(), is_frugal=True), Style())
    there = home.reply("log of the quokka", ref=ref)
    assert "row 400 of" in home.reply(ref=ref)
    assert "row 0 of" in start
    assert "With `query`" in start
    assert len(start) < 5000
    assert "row 1999 of the log\n| the quokka escaped\n| row 2001" in there
    assert len(there) < 5000
    assert "not used" not in there
    assert "not used: query" in home.reply("quokka", ref=ref.partition(":")[0])


def test_a_page_names_the_branch_of_its_message(home):
    session = home.session()
    first = session.user("the quokka", gitBranch="spring")
    session.user("the wombat", gitBranch="autumn")
    for page in (
        home.reply("quokka").split("\n")[1],
        home.reply(ref=first),
        home.reply(ref=f"{session.handle}:1-2"),
    ):
        assert page.split("\n")[0].endswith("branch spring")


def test_a_line_past_the_end_leads_to_the_last_lines(home):
    session = home.session()
    session.user("the quokka")
    session.claude("the wombat")
    with pytest.raises(NotFoundError, match=rf"Try {session.handle}:1-2\."):
        home.reply(ref=f"{session.handle}:9999")


def test_the_tail_on_the_command_line(home):
    session = home.session()
    written = [session.user(f"message {number}") for number in range(30)]
    assert [
        message["ref"] for message in home.json("show", f"{session.handle}:-20")["messages"]
    ] == written[-20:]


def test_a_prompt_comes_with_its_answer_and_a_long_run_of_calls_is_folded(home):
    session = home.session()
    question = session.user("Why is it slow?")
    for _ in range(12):
        session.run("cat log", LOG)
    tail = home.reply(ref=f"{session.handle}:-20")
    assert len(refs(tail)) == 20
    assert "row 59" not in tail
    answer = session.claude("It scans each row.")
    session.user("And now?")
    assert refs(home.reply(ref=question))[-1] == answer


def read_as_a_model(home, ref):
    page = home.engine().read(Request(ref=ref), Caller(), is_frugal=True)
    return render_page(page, Style())


def test_a_model_gets_the_message_first_and_little_of_its_neighbours(home):
    session = home.session()
    before = session.user("Why is it slow? " + "Some detail. " * 300)
    asked_for = session.claude("It scans each row. " * 40 + "So add an index.")
    after = session.user("Thanks. " + "More detail. " * 300)
    page = read_as_a_model(home, asked_for)
    assert refs(page) == [asked_for, after, before]
    assert "So add an index." in page
    assert f"The rest: ref={before} offset=" in page
    assert len(page) < 2800


def test_a_model_gets_a_prompt_with_its_whole_answer(home):
    session = home.session()
    question = session.user("Why is it slow?")
    session.claude("It scans each row. " * 100 + "So add an index.")
    assert "So add an index." in read_as_a_model(home, question)


def test_a_subagents_report_does_not_fill_a_page_unless_it_is_asked_for(home):
    session = home.session()
    session.user("Review it")
    session.call("Agent", prompt="Review the pens")
    report = session.result("A finding. " * 800 + "That is all.")
    session.claude("The review is done.")
    assert len(home.reply(ref=f"{session.handle}:1-4")) < 3000
    assert "That is all." in home.reply(ref=report)
