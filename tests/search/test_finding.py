"""What grep would find is found, in any language. A reply denies only what it has looked for."""

import random
from datetime import datetime, timedelta

import pytest

from klodmem._errors import UsageError
from klodmem._text import cut

SECRET = "hT4vQ9zLm2Xc8Rb1Nw6K"


@pytest.fixture
def session(home):
    return home.session()


def prose(chance, words):
    return " ".join(
        "".join(chance.choices("bdfgklmnprt", k=6)) + chance.choice(["", "", ","])
        for _ in range(words)
    )


def test_a_line_from_the_middle_of_a_long_output_or_write(home, session):
    lines = [f"step {number} wrote chunk_{number * 7}.bin" for number in range(3000)]
    output = session.run("make", "\n".join(lines))
    write = session.call(
        "Write",
        file_path="/code/app/a.txt",
        content="\n".join(line.replace("step", "row") for line in lines),
    )
    assert home.refs(lines[1500], exact=True) == [output]
    assert home.refs(lines[1700].replace("step", "row"), exact=True) == [write]


@pytest.mark.parametrize("seed", range(3))
def test_text_that_crosses_from_one_part_to_the_next(home, session, seed):
    chance = random.Random(seed)
    text = prose(chance, 900)
    ref = session.claude(text)
    home.memory("long", text)
    words, seam = text.split(), len(cut.passages(text)[0].split())
    for before, after in [
        (1, 1),
        (1, 9),
        (9, 1),
        (30, 2),
        (chance.randint(2, 12), chance.randint(2, 12)),
        (40, 400),
    ]:
        crossing = " ".join(words[seam - before : seam + after])
        assert home.refs(crossing, exact=True) == [ref]
        assert home.notes(crossing, exact=True) == ["long"]
        assert home.refs(f"{crossing} zebra", exact=True) == []
    quoted = home.ask(f'"{" ".join(words[seam - 2 : seam + 2])}"')
    assert ([hit["ref"] for hit in quoted["hits"]], quoted["notices"]) == ([ref], [])


def test_text_does_not_cross_from_one_message_to_the_next(home, session):
    session.claude("pad " * 300 + "green")
    session.claude("turtle " + "pad " * 300)
    assert home.refs("green turtle", exact=True) == []


def test_the_text_decides_a_quoted_phrase(home, session):
    session.claude("The cacheMiss counter is reset by a restart")
    home.memory("n", "The cacheMiss counter is reset by a restart")
    for corpus in ("history", "memory"):
        assert "one by one" in home.ask('"restart cache"', corpus=corpus)["notices"][0]
    ref = session.claude("We restart\n" + " " * 30 + "caches at night.")
    assert home.refs('"restart cache"') == [ref]


def test_exact_text_is_found_behind_colour_codes(home, session):
    ref = session.run("make", "\x1b[31mlinking\x1b[0m quokka.so")
    assert home.refs("linking quokka.so", exact=True) == [ref]


def test_a_remark_in_the_memory_index_is_found_and_comes_after_the_note(home):
    home.memory_file("MEMORY.md", "# Index\n- [Deploy](deploy.md) — ask the walrus team\n")
    home.memory("deploy", "Deploy on Fridays.")
    assert home.notes("walrus") == ["MEMORY"]
    assert home.notes("deploy") == ["deploy", "MEMORY"]


@pytest.mark.parametrize(
    "query", ["why did we remove the start command", "the start command was removed"]
)
def test_naming_a_command_is_not_asking_for_one(home, session, query):
    for number in range(12):
        home.session(days=1).call("Bash", command=f"npm start -- --remove-{'x' * number}")
    decision = session.claude(
        "We removed the start command, since the daemon now launches by itself."
    )
    assert home.refs(query)[0] == decision


def far_apart():
    return (
        "The files are staged first. "
        + "Other matters fill this note. " * 30
        + "Then the docs are deployed."
    )


def test_a_long_note_with_the_words_far_apart_does_not_beat_a_message(home, session):
    for number in range(7):
        home.memory(f"n{number}", f"{far_apart()} {number}")
    ref = session.call("Bash", command="./deploy.sh staging")
    assert home.found("how did we deploy to staging")[0] == ref


def test_all_words_is_said_only_of_words_that_are_near_each_other(home, session):
    session.claude(far_apart())
    home.memory("n", far_apart())
    for corpus in ("history", "memory"):
        assert home.ask("deploy staging", corpus=corpus)["match"] == "the words are far apart"
        assert home.ask("deploy docs", corpus=corpus)["match"] == "all words"


def test_a_question_about_a_time_gets_its_sessions_or_a_pointer(home, session):
    session.claude("Last week the quokka did that, yesterday too.")
    recent = home.session()
    recent.clock = datetime.now().astimezone().replace(hour=12) - timedelta(days=1)
    recent.user("tidy the importer")
    listed = home.ask("what did I do yesterday")
    assert [each["session"] for each in listed["sessions"]] == [recent.id]
    assert "`since`" in listed["notices"][0]
    assert "`since`" in home.ask("what did the quokka do last week?")["notices"][-1]
    assert home.ask("the quokka of last week and of yesterday too")["notices"] == []
    assert home.refs("yesterday") == [f"{session.handle}:1"]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Данные лежат в кэше", "кэш"),
        ("Мы очистили кэш", "кэша"),
        ("Ошибка при подключении", "подключение"),
        ("Zu viele Datenbankverbindungen", "Datenbank"),
        ("Zu viele Datenbankverbindungen", "Verbindung"),
        ("Die Verbindung zur Datenbank", "Datenbankverbindung"),
        ("تم إيقاف الخادم أمس", "خادم"),
        ("هذا خادم جديد", "الخادم"),
        ("השרת נפל בלילה", "שרת"),
        ("Önbelleği temizledik", "önbellek"),
        ("Virhe tietokannassa", "tietokanta"),
        ("Πρόβλημα του διακομιστή", "διακομιστής"),
    ],
)
def test_endings_compounds_and_joined_articles(home, session, text, query):
    session.claude("Nothing of the kind.")
    ref = session.claude(text)
    home.memory("n", text)
    (hit,) = home.hits(query)
    assert hit["ref"] == ref
    assert hit["marks"]
    assert home.notes(query) == ["n"]


def test_the_word_as_typed_comes_before_its_other_forms(home, session):
    typed, other = session.claude("наш кэш"), home.session(days=1).claude("в кэше")
    assert home.refs("кэш") == [typed, other]


@pytest.mark.parametrize(
    ("chatter", "subjects", "answer", "query"),
    [
        (
            "Что мы решили про {}?",
            "логи тесты релиз сборку права поиск",
            "Оставляем данные в кэше.",
            "что мы решили про кэш",
        ),
        (
            "Was haben wir über die {} entschieden?",
            "Farben Schrift Preise Rollen Termine Namen",
            "Zwischenspeicher bleibt.",
            "was haben wir über die Zwischenspeicher entschieden",
        ),
    ],
)
@pytest.mark.parametrize("english", [0, 300])
def test_the_subject_outranks_filler_in_any_language(
    home, session, chatter, subjects, answer, query, english
):
    for subject in subjects.split():
        home.session(days=1).user(chatter.format(subject))
    session.raw(
        b"".join(
            session.encode(type="user", message={"content": f"remark {number}"})
            for number in range(english)
        )
    )
    ref = home.session().claude(answer)
    assert home.refs(query)[0] == ref


def test_without_is_obeyed_or_refused(home, session):
    kept, _ = session.claude("a quokka"), session.claude("a quokka and w119")
    assert home.refs("quokka", without=" ".join(f"w{number}" for number in range(120))) == [kept]
    with pytest.raises(UsageError, match="at most 200"):
        home.refs("quokka", without=" ".join(f"w{number}" for number in range(201)))


@pytest.mark.parametrize("text", ["quokka {} wombat", "wombat {} quokka"])
def test_without_sees_the_whole_message_or_note(home, session, text):
    long = text.format("and more words. " * 400)
    session.claude(long)
    home.memory("long", long)
    kept = session.claude("quokka " + "and other words. " * 400)
    assert home.refs("quokka", without="wombat") == [kept]
    assert home.notes("quokka", without="wombat") == []


def test_a_reply_does_not_deny_what_the_archive_cut(home, session):
    home.configure(archive=True)
    session.user("build it")
    session.run(
        "make",
        "first line\n" + "padding here\n" * 900 + "the quokka line\n" + "padding here\n" * 900,
    )
    assert home.refs("quokka")
    assert "excerpts" not in home.reply("zebra")
    session.path.unlink()
    assert home.refs("quokka") == []
    for query, exact in [("quokka", False), ("padding quokka", False), ("the quokka line", True)]:
        assert "only excerpts" in home.reply(query, exact=exact)
    assert "excerpts" not in home.reply("quokka", role="user")


@pytest.mark.parametrize(
    "query", [SECRET, f'"{SECRET}"', f"did {SECRET} leak", f"DB_PASSWORD={SECRET}"]
)
def test_a_redacted_value_leads_to_its_places_and_is_never_echoed(home, session, query):
    ref = session.run("env", f"DB_PASSWORD={SECRET}")
    other = home.session(days=1)
    bare = other.claude(f"I logged in with {SECRET} just now.")
    note = home.memory("n", f"DB_PASSWORD={SECRET}")
    answer, reply = home.ask(query, also=[f"login {SECRET}"]), home.reply(query)
    assert {hit["ref"] for hit in answer["hits"]} == {ref, bare}
    assert home.notes(query) == ["n"]
    assert "redacted" in reply
    assert all(str(path) in reply for path in (session.path, other.path, note))
    assert SECRET.lower() not in f"{answer}{reply}".lower()
    assert home.refs(query, session=session.id) == [ref]


def test_an_everyday_word_that_is_also_a_password_is_not_given_away(home, session):
    session.run("env", "PGPASSWORD=wombat")
    ref = session.claude("The wombat is a marsupial.")
    assert home.refs("wombat") == [ref]
    assert "secret" not in home.reply("wombat")


def test_a_reply_mentions_the_clean_up_only_while_the_archive_is_off(home, session):
    session.user("quokka")
    session.age(28)
    assert "deletes sessions" not in home.reply("zebra")
    home.configure(archive=False)
    assert "deletes sessions after 30 days" in home.reply("zebra")
    assert "deletes" not in home.reply("quokka")


@pytest.mark.parametrize("query", ["stripe", "curry", "elasticsearch"])
def test_a_name_is_not_taken_for_a_form_of_an_english_word(home, session, query):
    session.claude("The current string is a search for elastic.")
    assert home.refs(query) == []


def test_the_agent_filter_applies_to_both_corpora(home, session):
    ref = session.user("quokka")
    home.memory("n", "quokka")
    assert (home.refs("quokka", agent="claude"), home.notes("quokka", agent="claude")) == (
        [ref],
        ["n"],
    )
    assert home.refs("quokka", agent="codex") == home.notes("quokka", agent="codex") == []


def test_a_prompt_that_was_written_again_under_a_new_id_counts_once(home, session):
    for moment in (
        "2026-03-03T12:00:00Z",
        "2026-03-03T12:00:00Z",
        "2026-03-03T13:00:00Z",
        "2026-03-03T13:00:00Z",
    ):
        session.user("feed the quokka", timestamp=moment)
    assert [hit["count"] for hit in home.hits("quokka")] == [2]


def test_a_continued_session_is_one_session_among_hits(home, session):
    session.user("feed the quokka")
    session.subagent().claude("The quokka eats leaves.")
    new = session.fork()
    session.record(type="continued-in", continuedInSessionId=new.id)
    new.claude("Done.")
    assert [each["session"] for each in home.ask("quokka", group="session")["sessions"]] == [new.id]
