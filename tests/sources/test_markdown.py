"""Notes, however they are written and saved."""

import pytest

NOTE = """---
name: Déploiement
description: Fix: PR #12 broke it
{type}
---

# Project

## Bugs

### Encoder drift
The café quokka.

---

```sh
# not a heading
wombat
```
"""


@pytest.mark.parametrize(
    "type", ["type: feedback", "metadata:\n  type: feedback", "metadata: {type: 'feedback'}"]
)
@pytest.mark.parametrize(
    ("encoding", "newline"),
    [
        ("utf-8", "\n"),
        ("utf-8-sig", "\r\n"),
        ("utf-16", "\r\n"),
        ("utf-16-be", "\n"),
        ("utf-8", "\r"),
    ],
)
def test_a_note_reads_the_same_however_it_is_saved(home, type, encoding, newline):
    text = NOTE.format(type=type)
    path = home.memory_file("sub/deploy.md", text.replace("\n", newline).encode(encoding))
    line = text.split("\n").index("### Encoder drift") + 1
    for word in ("quokka", "wombat", "cafe"):
        (hit,) = home.hits(word, corpus="memory", type="feedback")
        assert (hit["ref"], hit["heading"]) == (f"{path}:{line}", "Project > Bugs > Encoder drift")
        assert (hit["name"], hit["description"]) == ("Déploiement", "Fix: PR #12 broke it")
    assert home.notes("broke") == ["Déploiement"]


@pytest.mark.parametrize(
    "text",
    [
        "Just a quokka.",
        "---\nA quokka between rules\n---\nmore",
        "---\nname: never closed\nquokka",
        "---\ntags:\n  - quokka\n---\nbody",
        "---\ndescription: >\n  folded over\n  note: quokka lines\n---\n",
        "# Quokka",
        "Quokka\n======\n",
    ],
)
def test_odd_notes_are_searchable(home, text):
    home.memory_file("odd.md", text)
    (hit,) = home.hits("quokka", corpus="memory")
    assert "quokka" in hit["snippet"].lower()


def test_the_index_file_gives_its_content_and_its_remarks(home):
    path = home.memory_file(
        "MEMORY.md",
        "# Index\n- [Walrus](walrus.md) — flush it\n\n## Rules\nAlways feed the otter.\n",
    )
    assert home.notes("flush") == ["MEMORY"]
    assert home.refs("otter", corpus="memory") == [f"{path}:4"]


def test_a_long_section_is_found_at_its_passage(home):
    lines = [f"Line {number} of a long section." for number in range(1, 400)]
    lines[299] = "Here is the quokka."
    home.memory_file("long.md", "<private>\na\nb\n</private>\n" + "\n".join(lines))
    (hit,) = home.hits("quokka", corpus="memory")
    assert 230 < hit["line"] <= 304


def test_a_file_past_the_limit_is_skipped_and_named(home, cli):
    path = home.memory_file("big.md", "quokka " * 1_300_000)
    assert home.notes("quokka") == []
    assert cli.json("status")["problems"] == {str(path): "larger than 8 MB"}


@pytest.mark.parametrize("encoding", ["gb18030", "cp1252"])
def test_an_encoding_is_never_guessed(home, cli, encoding):
    path = home.memory_file("old.md", "café, a quokka".encode(encoding))
    assert home.notes("quokka") == ["old"]
    assert "save it as UTF-8" in cli.json("status")["problems"][str(path)]
