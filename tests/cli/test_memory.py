"""`klodmem memory`, its check, and the way from a note to the message that wrote it."""

import os
import random
from pathlib import Path

import pytest

from klodmem._answers import similar_notes
from klodmem._answers.memory_check import first_lost_line
from tests.support import slug

PREFERENCE = (
    "Run the linter and the unit tests before each commit, since the pipeline rejects "
    "unformatted code and reviewers lose an afternoon waiting."
)
REWORDED = PREFERENCE.replace("each commit", "every single commit").replace("lose", "waste")


@pytest.fixture
def findings(cli):
    """Gives each finding as its kind, its file's name, its line, and the other file's name."""

    def check(*flags):
        found = cli.json("memory", "check", *flags)["findings"]
        return [
            (each["kind"], Path(each["path"]).name, each["line"], Path(each["other"] or "").name)
            for each in found
        ]

    return check


def test_notes_are_listed_by_project(home, cli):
    home.memory("diet", "Leaves.", type="feedback", description="What a quokka eats")
    home.memory("hosting", "Static.", project="site", description="Where it runs")
    lines = cli.screen("memory")
    assert "code-app · 1 note" in lines
    assert "diet  feedback  just now  What a quokka eats" in lines
    for flags, names in (
        ([], {"diet", "hosting"}),
        (["--project", "site"], {"hosting"}),
        (["--type", "feedback"], {"diet"}),
    ):
        assert {note["name"] for note in cli.json("memory", *flags)["notes"]} == names
    assert "No such note" in cli.run("memory", "--type", "user", status=1).out
    assert "search --memory" in cli.error("memory", "quokka")


def test_a_page_of_notes_says_how_many_there_are(home):
    for number in range(12):
        home.memory(f"note-{number}", "Text.")
    assert home.reply(corpus="memory").startswith("10 of 12 notes.")


def test_a_finding_has_the_promised_keys_and_sets_the_exit_status(home, cli):
    index = home.memory_file("MEMORY.md", "- [Diet](diet.md)\n")
    home.memory("diet", "Leaves.")
    assert "Nothing wrong" in cli.run("memory", "check").out

    stray = home.memory("stray", "Fences.")
    before = stray.read_bytes(), index.read_bytes()
    (finding,) = cli.json("memory", "check")["findings"]
    assert "MEMORY.md" in finding.pop("fix")
    assert finding == {"kind": "unlisted", "path": str(stray), "line": 1, "other": str(index)}
    assert f"{stray}:1: unlisted: " in cli.run("memory", "check", status=1).out
    assert "stray.md:1 unlisted" in cli.screen("memory", "check", status=1)
    assert (stray.read_bytes(), index.read_bytes()) == before


@pytest.mark.parametrize(
    "line",
    [
        "- [Steps](./deploy_steps.md#first)",
        "- [Steps](deploy%5Fsteps.md)",
        "See DEPLOY_STEPS.md.",
        "- [[deploy-steps]]",
        "- **Deploy steps**: what to do",
        "- `deploy_*.md` has the rest",
        "<private>- [Steps](deploy_steps.md)</private>",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_may_name_a_note_in_any_form(home, findings, line, encoding):
    home.memory("deploy_steps", "Build, then copy.")
    home.memory_file("MEMORY.md", f"# Index\r\n{line}\r\n".encode(encoding))
    assert findings() == []


def test_a_longer_name_does_not_list_a_note(home, findings):
    for name in ("auth", "oauth", "auth-keys", "old/fence", "new/gate"):
        home.memory(name, f"About {name}.")
    home.memory_file("MEMORY.md", "- [Auth](oauth.md)\n- [Keys](auth-keys.md)\n- Retired: old/\n")
    assert [name for _, name, _, _ in findings()] == ["auth.md", "gate.md"]


def test_only_links_to_notes_can_be_dead(home, findings):
    home.memory_file("other.md", "---\nname: The Other One\n---\nText.\n")
    home.memory("elsewhere", "Text.", project="site")
    harmless = [
        "[[other]], [[the-other-one|it]], [it](other.md#top), [[elsewhere]]",
        "[guide](https://example.org/guide.md), [setup](docs/setup.md), [it](README.md)",
        "[up](../../notes.md), `[x](sample.md)`, `[[sample]]`, if [[ -f x ]]; rows[[1]]",
        "[[tool.overrides]]",
        "```\n[x](sample.md) [[sample]]\n```",
    ]
    home.memory_file(
        "links.md", "\n".join(harmless) + "\n\n[a](gone.md), [[lost-note]], [b](gone.md)"
    )
    assert findings() == [
        ("dead_link", "links.md", 9, "gone.md"),
        ("dead_link", "links.md", 9, "lost-note.md"),
    ]


def numbered(count, padding="x"):
    return "".join(f"- {number:04} {padding}\n" for number in range(count))


@pytest.mark.parametrize(
    ("index", "line"),
    [
        (numbered(200), 0),
        (numbered(200) + "\n\n", 0),
        (numbered(201), 201),
        ("\n\n" + numbered(201), 203),
        ("---\nname: x\n---\n<!--\nwhy\n-->\n" + numbered(201), 207),
        (numbered(190, "x" * 192), 126),
        (numbered(190, "x" * 192).replace("\n", "\r\n"), 125),
        (numbered(190, "语" * 90), 0),
    ],
    ids=["full", "blank end", "lines", "blank start", "dropped", "size", "crlf", "characters"],
)
def test_an_index_is_measured_as_the_client_does(index, line):
    assert first_lost_line(index) == line


def test_an_index_that_is_too_long(home, findings):
    home.memory_file("MEMORY.md", numbered(230))
    assert findings() == [("too_long", "MEMORY.md", 201, "")]


def test_a_repeat_is_a_duplicate_in_one_project_and_shared_in_several(home, findings):
    first = home.memory("checks", PREFERENCE, type="feedback")
    os.utime(first, (1e9, 1e9))
    home.memory("before-commit", REWORDED, type="feedback")
    assert findings() == [("duplicate", "before-commit.md", 1, "checks.md")]

    home.memory("facts", PREFERENCE, project="docs")  # It is no preference, and so may repeat.
    home.memory("habits", REWORDED, project="site", type="feedback")
    assert findings()[1:] == [("shared", "checks.md", 1, "habits.md")]
    assert findings("--project", "site") == [("shared", "habits.md", 1, "checks.md")]
    assert findings("--project", "docs") == []


@pytest.mark.parametrize(
    ("one", "other", "is_duplicate"),
    [
        ("Use pnpm, not npm.", "Use pnpm, not npm!", True),
        (f"2026-03-01: {PREFERENCE}", f"2026-04-09: {PREFERENCE}", True),
        (
            "提交之前先运行测试，因为流水线会拒绝没有格式化的代码。",
            "提交之前请先运行测试，因为流水线会拒绝没有格式化的代码。",
            True,
        ),
        ("Indent with tabs, not spaces.", "Indent with spaces, not tabs.", False),
        (PREFERENCE, PREFERENCE.replace("Run", "Never run"), False),
        (f"{PREFERENCE} Port 5432.", f"{PREFERENCE} Port 6543.", False),
        (f"On staging: {PREFERENCE}", f"On production: {PREFERENCE}", False),
    ],
    ids=["short", "dates", "chinese", "swapped", "negated", "numbers", "subjects"],
)
def test_what_counts_as_nearly_the_same(home, findings, one, other, is_duplicate):
    home.memory("staging", one)
    home.memory("production", other)
    assert bool(findings()) == is_duplicate


def test_among_many_notes_just_the_repeats_are_found_with_few_comparisons(monkeypatch):
    chance = random.Random(1)
    words = ["".join(chance.choices("bcdfgklmaeiou", k=7)) for _ in range(400)]
    texts = [chance.choices(words, k=50) for _ in range(600)]
    for original in texts[:20]:
        repeat = list(original)
        for place in chance.sample(range(50), 4):
            repeat[place] = chance.choice(words)
        texts.append(repeat)

    comparisons = []
    compare = similar_notes.say_the_same

    def counting(one, other):
        comparisons.append(one)
        return compare(one, other)

    monkeypatch.setattr(similar_notes, "say_the_same", counting)
    wordings = [similar_notes.wording_of("", " ".join(text)) for text in texts]
    assert similar_notes.similar_groups(wordings) == [[n, 600 + n] for n in range(20)]
    assert len(comparisons) < len(texts)


def test_a_file_is_missing_only_if_the_note_takes_it_to_be_in_the_project(home, findings):
    project = home.write("shop/src/kept.py", "").parents[1]
    home.write("shop/packages/web/src/page.js", "")
    home.write("shop/dist/old.js", "")
    lines = [
        "The cart is in `src/cart.py:12`, beside src/kept.py.",
        f"Taxes: `{project / 'src' / 'tax.py'}`",
        "Also `src/page.js`, `dist/app.js`, `lib/other.py`, `src/*.py` and `src/<name>.py`.",
        "See https://example.org/src/far.py and /etc/shop/main.conf.",
        "We removed `src/legacy.py`.",
        "```\ncat src/sample.py\n```",
    ]
    home.session(project).user("hello")
    home.write(home.projects / slug(project) / "memory" / "layout.md", "\n".join(lines))
    home.memory("away", "The cart is in `src/cart.py`.")  # That project is not on this machine.
    assert findings() == [
        ("missing_file", "layout.md", 1, "cart.py"),
        ("missing_file", "layout.md", 2, "tax.py"),
    ]


def test_what_is_forgotten_or_ignored_gives_no_finding_and_is_not_named(home, cli, findings):
    index = home.memory_file(
        "MEMORY.md",
        "- [One](one.md)\n- [Two](two.md) about Osprey\n- [Osprey](osprey-plan.md)\n- [3](3.md)\n",
    )
    one = home.memory_file("one.md", f"---\nname: First Note\n---\n{PREFERENCE}\n")
    home.memory("two", "See [[first-note]].")
    home.memory("3", PREFERENCE, type="feedback")
    home.memory("secret-habit", PREFERENCE, project="client", type="feedback")
    assert {kind for kind, *_ in findings()} == {"dead_link", "duplicate", "shared"}

    cli.run("forget", one, "--yes")
    cli.run("forget", "--matching", "osprey", "--yes")
    cli.run("ignore", "client", "--yes")
    assert findings() == []
    cli.run("forget", index, "--yes")
    assert findings() == []


def test_another_machines_notes_are_listed_but_not_checked(home, cli, findings, monkeypatch):
    shared = home.path.parent / "shared"
    home.memory_file("MEMORY.md", "- [Gone](gone.md)\n")
    home.memory("diet", "Leaves.")
    cli.run("archive", "folder", shared)
    assert len(findings()) == 2

    laptop = home.path.parent / "laptop"
    laptop.mkdir()
    monkeypatch.setenv("HOME", str(laptop))
    monkeypatch.setenv("USERPROFILE", str(laptop))
    cli.run("archive", "folder", shared)
    (note,) = cli.json("memory", "--type", "project")["notes"]
    assert note["machine"]
    assert f"on {note['machine']}" in cli.run("memory").out
    assert findings() == []


def test_the_model_gets_the_findings_page_by_page(home, serve):
    links = "".join(f"- [Note](gone-{number}-{'x' * 90}.md)\n" for number in range(150))
    index = home.memory_file("MEMORY.md", links)
    home.memory("fine", "Text.", project="site")
    server = serve()
    first = server.memory(check=True)
    assert first.startswith("150 findings: 150 dead_link.")
    assert f"# {index.parent}\ndead_link MEMORY.md:1 Remove" in first
    offset = int(first.split("offset=")[1].split()[0])
    second = server.memory(check=True, offset=offset)
    assert (first + second).count("\ndead_link ") == 150
    assert "Nothing wrong" in server.memory(check=True, project="site")


def test_a_note_leads_to_the_call_that_last_wrote_it(home, cli):
    note = home.memory("diet", "Leaves.")
    namesake = home.memory("diet", "Grass.", project="site")
    assert "Last written" not in home.reply(corpus="memory", ref=str(note))

    first, second = home.session(), home.session(days=1)
    first.call("Write", file_path=str(note), content="Twigs.")
    first.result("File created.")
    # The agent's folder was elsewhere then.
    written = second.call("Write", file_path="/old/projects/-code-app/memory/diet.md", content="x")
    second.result("File updated.")
    second.call("Edit", file_path=str(note), old_string="a", new_string="b")
    second.result("String not found.", error=True)
    second.call("Write", file_path=str(namesake), content="Grass.")
    second.call("Read", file_path=str(note))

    assert f"ref={written}" in home.reply(corpus="memory", ref=str(note))
    assert cli.json("show", note)["written_at"]["ref"] == written
