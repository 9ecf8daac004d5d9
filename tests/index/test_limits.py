"""Input past each limit, under a cap on memory and on processor time."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


def capped():
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (250 << 20, 250 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (40, 40))


@pytest.mark.slow
def test_a_700_megabyte_line_is_skipped_unloaded(home):
    s = home.session()
    s.user("before")
    with open(s.path, "r+b") as file:  # a hole, so the disk is spared
        file.seek(700 << 20)
        file.write(b"\n")
    s.user("a quokka after")
    assert home.found("quokka", preexec_fn=capped) == [f"{s.handle}:3"]
    assert home.json("status")["skipped"] == {"lines over 32 MB": 1}


def test_deep_nesting_costs_only_its_line(home):
    s = home.session()
    s.raw(b'{"type":"user","message":' + b"[" * 100_000 + b"]" * 100_000 + b"}\n")
    nested = "wombat"
    for _ in range(400):
        nested = {"inner": nested}
    deep = s.call("Tool", value=nested)
    home.memory_file("deep.md", "> " * 100_000 + "[" * 100_000 + "\n" + "#" * 100_000)
    assert set(home.found("quokka wombat", preexec_fn=capped)) == {deep}
    assert home.json("status")["skipped"] == {"damaged lines": 1}


@pytest.mark.slow
def test_text_built_to_make_patterns_slow(home):
    units = [
        *(
            "password=",
            'token: "',
            "key",
            "a://b:",
            "<private ",
            "eyJ",
            "eyJaaaaaaaaaaaa-",
            "sk-",
            "Bearer ",
            "curl ",
        ),
        *(
            "-----BEGIN PRIVATE KEY-----",
            " <system-reminder>",
            "\x1b]",
            "aA",
            "A",
            "c++",
            "#",
            "**a",
            "- [",
            " ",
            "`",
        ),
        *("; klodmem=", "error ", "\u0301", "e\u0301\u0323", "\u0301\u0323"),
    ]
    s = home.session()
    for number, unit in enumerate(units):
        text = unit * (400_000 // len(unit))
        s.user(f"quokka {text}")
        s.run(text, text)
        home.memory_file(f"n{number}.md", f"---\nname:{text}\n---\n# {text}\n{text}")
        home.memory_file("MEMORY.md", text, project=f"p{number}")
    assert home.found("quokka", preexec_fn=capped)
    for unit in units[::3]:
        home.run(
            "search", "-", stdin=unit * (16_000 // len(unit)), status=(0, 1), preexec_fn=capped
        )
