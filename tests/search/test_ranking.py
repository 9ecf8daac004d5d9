import pytest

CHATTER = [
    "What is the status of the build and why did we not see it before?",
    "The cache is warm and the tests pass on my machine.",
    "I will read the file and then run the tests again.",
    "The user asked for a smaller page, so the list is cut.",
]


@pytest.fixture
def session(home):
    for text in CHATTER:
        home.session("other").claude(text)
    return home.session()


def test_filler_does_not_count_unless_it_is_all_there_is(home, session):
    ref = session.claude("Redis was dropped for its memory use.")
    assert home.refs("why did we not keep the redis") == [ref]
    assert "why did we" in home.hits("why did we")[0]["snippet"]


def test_a_missing_word_does_not_lose_the_hit_and_the_reply_says_how_well_it_matched(home, session):
    ref = session.claude("Flush the axolotl cache before every deploy.")
    strengths = {
        "axolotl cache": "exact phrase",
        "deploy axolotl": "all words",
        "flush axolotl cache deploy kubernetes": "at best 4 of 5 words",
        "axolotl kubernetes helm ingress": "weak match: at best 1 of 4 words",
    }
    assert {q: (home.refs(q)[0], home.ask(q)["match"]) for q in strengths} == {
        q: (ref, m) for q, m in strengths.items()
    }
    assert "kubernetes" in home.ask("axolotl kubernetes")["notices"][0]


def test_a_phrase_beats_closeness_which_beats_distance_which_beats_fewer_words(home):
    gap = "and then some rather long padding that keeps the two of them well apart here"
    texts = [f"green {gap}", f"turtle {gap} green", f"turtle is green {gap}", f"green turtle {gap}"]
    written = [home.session(days=-n).claude(f"So: {text}") for n, text in enumerate(texts)]
    assert home.refs("green turtle") == written[::-1]


def test_quotes_and_stars(home, session):
    phrase, apart = (
        session.claude("a green turtle deployment"),
        session.claude("the turtle is green, and running"),
    )
    assert home.refs('"green turtle"') == [phrase]
    assert home.refs("deploy*") == [phrase]
    assert home.refs("runni*") == [apart]
    loosened = home.ask('"turtle green"')
    assert len(loosened["hits"]) == 2
    assert "one by one" in loosened["notices"][0]


def test_neighbours_lend_the_words_that_a_message_lacks(home, session):
    session.user("The invoice export is slow.")
    answer = session.claude("An index on customer fixes that.")
    home.session(days=1).claude("An index on customer fixes this.")
    assert home.refs("invoice export index customer", role="assistant")[0] == answer


def test_a_title_lends_weight(home, session):
    session.title("Invoice export")
    answer = session.claude("An index fixes that.")
    home.session(days=1).claude("An index fixes this.")
    home.session().user("invoice export")
    assert home.refs("invoice export index", role="assistant")[0] == answer


def test_a_question_about_a_command_finds_the_command(home, session):
    session.claude("I will rebase the docker branch now, which is the command to run.")
    command = session.call(
        "Bash", command="git rebase --onto main docker", description="Rebase the branch"
    )
    assert home.refs("what command did I run to rebase the docker branch")[0] == command


def test_a_pasted_trace_is_found_though_its_details_differ(home, session):
    trace = (
        'Traceback (most recent call last):\n  File "{}/billing/tax.py", line {}, in apply_rate\n{}'
    )
    ref = session.run(
        "pytest", trace.format("/home/ada/app", 41, "KeyError: 'vat_zone' at 9fceb02d"), error=True
    )
    session.run(
        "pytest",
        trace.format("/srv/ci/build", 977, "ValueError: bad width").replace("apply_rate", "draw"),
        error=True,
    )
    assert (
        home.refs(trace.format("/srv/ci/build", 977, "KeyError: 'vat_zone' at 77aa01bc"))[0] == ref
    )


@pytest.mark.parametrize(
    ("text", "query"),
    [
        *(
            ("call getUserById here", q)
            for q in ("getUserById", "get_user_by_id", "getuserbyid", "user id", "UserById")
        ),
        *(
            ("set max_retry_count", q)
            for q in ("maxRetryCount", "MAX_RETRY_COUNT", "max-retry-count", "retry count")
        ),
        ("class HTTPServerPool", "server pool"),
        ("see src/auth/login.py:12", "auth/login.py"),
        ("git push --force-with-lease", "--force-with-lease"),
        ("bumped to v2.14.1", "2.14.1"),
        ("commit 9fceb02d0ae598e95dc970b74767f19372d61af8", "9fceb02"),
        ("reverted 9fceb02", "9fceb02d0ae598e95dc970b74767f19372d61af8"),
        ("ticket DEC-0054", "DEC-0054"),
        ("ported to C++ today", "c++"),
        ("ported to C# today", "C#"),
        ("use the ??= operator", "??="),
        ("pipe it with |> instead", "|>"),
        ("std::vector is fine", "std::vector"),
        ("the build broke and we rebuilt it", "break"),
        ("验证用户身份后", "用户"),
        ("使用Redis缓存", "redis"),
        ("数据库连接池的大小设为二十", "我们是怎么配置连接池的？"),
        ("デプロイの前にキャッシュを削除する", "キャッシュはいつ削除しますか"),
        ("ｷｬｯｼｭのﾃﾞﾌﾟﾛｲ", "デプロイ"),
        ("배포를 하기 전에 캐시를 지운다", "캐시는 언제 지우나요"),
        ("ล้างแคชก่อนติดตั้งระบบ", "ติดตั้ง"),
        ("डेटाबेस कनेक्शन टूट गया", "कनेक्शन"),
        ("Un cafe\u0301 à la Straße", "CAFÉ strasse"),
        ("ＲＥＤＩＳ の設定", "redis"),
        ("Ошибка подключения", "ОШИБКА"),
    ],
)
def test_code_and_every_script(home, session, text, query):
    home.session(days=1).claude("plain C code, version 2 or 14, push 1, 用 and 户")
    ref = session.claude(text)
    home.memory("wanted", text)
    for corpus, expected in (("history", ref), ("memory", "wanted.md")):
        hit = home.hits(query, corpus=corpus)[0]
        assert expected in hit["ref"]
        assert hit["marks"]


@pytest.mark.parametrize(
    "typo", ["kubernetse", "kubrnetes", "kuberneetes", "kubermetes", "jubernetes", "kubrenetis"]
)
def test_a_typo_is_corrected_and_shown(home, session, typo):
    ref = session.claude("The kubernetes probe failed.")
    reply = home.ask(typo)
    assert [hit["ref"] for hit in reply["hits"]] == [ref]
    assert f"{typo} → kubernetes" in reply["notices"][0]
    assert reply["match"] == "all words, once corrected"


def test_a_typo_that_was_once_typed_still_leads_to_the_word(home, session):
    mistyped = session.user("the kubernetse probe")
    for number in range(9):
        session.claude(f"kubernetes step {number}")
    found = home.refs("kubernetse")
    assert found[0] == mistyped
    assert len(found) == 10


def test_a_synonym_raises_a_hit_but_never_makes_one(home, session):
    wanted = session.claude("We remove the nightly snapshots on Sunday.")
    home.session(days=1).claude("We inspect the nightly snapshots on Sunday.")
    home.session().claude("Remove it.")
    found = home.refs("delete nightly snapshots")
    assert found[0] == wanted
    assert len(found) == 2


def test_synonyms_stand_in_for_a_word_and_do_not_add_up(home, session):
    wanted = session.claude("We delete the nightly snapshots on Sunday.")
    home.session(days=1).claude("We remove, erase and purge the nightly snapshots.")
    assert home.refs("delete nightly snapshots")[0] == wanted


def test_a_date_in_the_question_favours_that_time(home):
    march, _ = (
        home.session().claude("We chose the quokka."),
        home.session(days=90).claude("We chose a quokka."),
    )
    assert home.refs("which quokka did we choose in March 2026")[0] == march


def test_a_notes_name_and_description_weigh_more_and_it_takes_one_place(home):
    home.memory("body", "# One\nA quokka.\n# Two\nThe quokka again.")
    home.memory("described", "Nothing here.", description="All about the quokka")
    assert home.notes("quokka") == ["described", "body"]


def test_the_current_project_is_promoted_without_hiding_others(home):
    here, there = (
        home.session("here").claude("a quokka"),
        home.session("there", days=1).claude("the quokka"),
    )
    home.memory("here", "a quokka", project="here")
    home.memory("there", "the quokka", project="there")
    assert home.refs("quokka") == [there, here]
    assert home.refs("quokka", folder="/code/here") == [here, there]
    assert [home.notes("quokka", folder=f"/code/{name}")[0] for name in ("here", "there")] == [
        "here",
        "there",
    ]


def test_the_same_failure_twenty_times_is_one_hit_with_a_count(home, session):
    for number in range(20):
        session.run(
            "make",
            f"worker {number} lost the socket after {number * 37} ms (trace a{number}f3c9)",
            error=True,
        )
    session.claude("The socket is on port 8080.")
    session.claude("The socket is on port 9090.")
    assert sorted(hit["count"] for hit in home.hits("socket")) == [1, 1, 20]


def test_file_dumps_do_not_crowd_out_what_was_said(home, session):
    for name in "abcdefgh":
        session.call("Read", file_path=f"/{name}.py")
        session.result(f"def retry_{name}(backoff): return retry(backoff)\n" * 20)
    said = home.session().claude("The retry uses no backoff, which is why it floods the server.")
    assert home.refs("retry backoff")[0] == said


def test_a_snippet_is_centred_on_the_match(home, session):
    session.claude("padding " * 150 + "the quokka lives on Rottnest" + " padding" * 50)
    (hit,) = home.hits("quokka")
    ((start, end),) = hit["marks"]
    assert hit["snippet"][start:end] == "quokka"
    assert "Rottnest" in hit["snippet"]
    assert len(hit["snippet"]) < 220
