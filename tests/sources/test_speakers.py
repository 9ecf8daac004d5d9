"""Who said it, and what stood."""

import json

import pytest

from tests.support import Session, new_id


def speaker(home, word="quokka"):
    return [hit["role"] for hit in home.hits(word)]


def test_a_message_from_a_channel_is_the_users(home):
    home.session().user(
        '<channel source="chat">feed the quokka</channel>', isMeta=True, origin={"kind": "channel"}
    )
    assert [(hit["role"], hit["snippet"]) for hit in home.hits("quokka")] == [
        ("user", "feed the quokka")
    ]


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ('<cross-session-message from="a">quokka</cross-session-message>', {}),
        ("<agent-notification>quokka</agent-notification>", {}),
        ('Another session sent a message:\n<teammate-message id="a">quokka</teammate-message>', {}),
        ("<ci-monitor-event>The quokka check failed</ci-monitor-event>", {}),
        ("<ci-monitor-event>quokka</ci-monitor-event>\nFix it.", {"origin": {"kind": "human"}}),
        ("Stop hook feedback:\nthe quokka is unfed", {}),
        ('{"task_id": "b1", "task_type": "local_bash", "description": "quokka"}', {}),
        ("<task-notification><event>quokka</event></task-notification>", {}),
        ("plain words on a quokka", {"origin": {"kind": "task-notification"}}),
        ("plain words on a quokka", {"promptSource": "sdk", "entrypoint": "sdk-ts"}),
    ],
)
def test_machine_text_is_found_but_is_not_the_users(home, text, fields):
    home.session().user(text, **fields)
    assert speaker(home) == ["tool"]


def test_a_records_own_fields_come_before_its_text(home):
    home.session().user(
        "Stop hook feedback: why does the quokka print this?", origin={"kind": "human"}
    )
    assert speaker(home) == ["user"]


@pytest.mark.parametrize("fields", [{}, {"planContent": "# Quokka"}])
def test_a_plan_to_implement_is_claudes(home, fields):
    home.session().user("Implement the following plan:\n\n# Quokka", **fields)
    assert speaker(home) == ["assistant"]


def test_a_removed_prompt_stays_when_a_later_notice_is_dequeued(home):
    s = home.session()
    ref = s.record(type="queue-operation", operation="enqueue", content="mind the quokka")
    s.record(type="queue-operation", operation="remove")
    notice = '{"task_id": "b1", "task_type": "local_bash"}'
    s.record(type="queue-operation", operation="enqueue", content=notice)
    s.record(type="queue-operation", operation="dequeue")
    s.user(notice)
    assert home.refs(role="user") == [ref]


def test_a_title_belongs_to_its_own_session(home):
    s = home.session()
    s.record(type="summary", summary="Another's summary", leafUuid=new_id())
    s.user("<command-name>/effort</command-name><command-args>high</command-args>")
    leaf = new_id()
    s.user("Feed the quokka", uuid=leaf)
    s.record(type="ai-title", aiTitle="Another's title", sessionId=new_id())
    assert [each["title"] for each in home.ask()["sessions"]] == ["Feed the quokka"]
    s.record(type="summary", summary="Its own", leafUuid=leaf)
    assert [each["title"] for each in home.ask()["sessions"]] == ["Its own"]


def test_a_rewound_turn_is_found_and_marked(home):
    s = home.session()
    s.user("hello", uuid="root")
    undone = [s.user("quokka by plane", parentUuid="root"), s.claude("quokka flown")]
    home.ask("quokka")
    stood = s.user("quokka by ferry", parentUuid="root")
    assert {hit["ref"]: hit["rewound"] for hit in home.hits("quokka")} == {
        **dict.fromkeys(undone, True),
        stood: False,
    }
    assert "[rewound] quokka by plane" in home.reply(ref=s.handle)


def test_recaps_advice_and_a_projects_own_command_are_found(home):
    s = home.session()
    advice = {
        "type": "advisor_tool_result",
        "content": {"type": "advisor_result", "text": "ask the wombat"},
    }
    written = {
        "quokka": s.record(type="system", subtype="away_summary", content="We fed the quokka."),
        "wombat": s.blocks(advice),
        "numbat": s.user("<command-name>/numbat</command-name><command-args></command-args>"),
    }
    s.user("<command-name>/clear</command-name><command-args></command-args>")
    for word, ref in written.items():
        assert home.refs(word) == [ref]
    assert home.refs("clear") == []


def test_json_escapes_in_output_are_read(home):
    ref = home.session().run("curl api", json.dumps({"text": "订单\nquokka"}))
    assert home.refs("订单") == home.refs("quokka") == [ref]


def test_whole_records_on_a_damaged_line_are_read(home):
    s = home.session()
    one, two, torn, whole = (
        s.encode(type="user", message={"content": f"quokka {word}"}) for word in "abcd"
    )
    s.raw(one.rstrip() + two + torn[:40] + whole)
    assert sorted(hit["snippet"] for hit in home.hits("quokka")) == [
        "quokka a",
        "quokka b",
        "quokka d",
    ]


def test_status_names_the_file_and_line_of_what_was_skipped(home, cli):
    s = home.session()
    s.user("hello")
    s.raw(b"{broken\n")
    s.blocks({"type": "hologram"})
    status = cli("status")
    assert f"{s.path.name}:2" in status and f"{s.path.name}:3" in status and "hologram" in status
    assert "status" not in home.reply("quokka")


def test_a_cached_paste_is_read(home):
    s = home.session()
    home.write(".claude/paste-cache/0a1b2c3d4e5f6071.txt", "the quokka's stack trace")
    pasted = {"1": {"id": 1, "type": "text", "contentHash": "0a1b2c3d4e5f6071"}}
    home.log_prompt(s, "see [Pasted text #1 +3 lines]", pastedContents=pasted)
    assert speaker(home) == ["user"]


def test_a_moved_project_resumes_in_the_folder_of_its_slug(home, cli):
    s = home.session("new")
    Session(s.path, s.id, "/code/old", s.clock).user("before the move")
    s.user("after the move")
    assert "/code/new" in cli("resume", s.handle, "--print")
