import re
import runpy
import shlex
from pathlib import Path

import pytest

from klodmem._config import KEYS

ROOT = Path(__file__).parents[1]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def undocumented(page, names):
    quoted = " ".join(re.findall(r"`([^`\n]+)`", read(f"docs/{page}.md")))
    return sorted(
        name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", quoted)
    )


def test_the_reference_is_up_to_date():
    pytest.importorskip("textual")  # The reference lists the keys of `browse`.
    generator = runpy.run_path(str(ROOT / ".ci" / "reference.py"))
    page = read("docs/reference.md")
    assert page == generator["regenerated"](page), "run: python .ci/reference.py"
    assert generator["regenerated"](page.replace("`--raw`", "`--rare`")) == page


def test_every_setting_is_documented():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "klodmem").rglob("*.py"))
    assert undocumented("reference", {*KEYS, *re.findall(r"KLODMEM_[A-Z_]+", source)}) == []


def test_every_json_key_of_a_hit_is_documented(home):
    keys = {key for hit in home.json("demo")["hits"] for key in hit}
    assert undocumented("reference", keys) == []


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    pages = list((ROOT / "docs").rglob("*.md"))
    for page in (ROOT / "README.md", *pages):
        for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", read(page)):
            headings = re.findall(r"(?m)^#+ (.*)", read(page.parent / (target or page.name)))
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ], (page.name, target, anchor)
    names = [page.relative_to(ROOT).as_posix() for page in pages]
    assert [name for name in names if name not in read("README.md")] == []


def test_the_readmes_commands_run(home):
    s = home.session(name="7c1e42b9-0000")
    s.user("We dropped redis")
    s.call("Edit", file_path="/code/app/src/auth.py")
    s.result("The file has been updated.")
    s.run("make", "error: connection refused", error=True)
    s.edit("Makefile", "port 1", "port 2")
    s.run("make", "done")
    home.write(".claude.json", '{"mcpServers": {"klodmem": {"command": "klodmem"}}}')
    commands = re.findall(
        r"(?m)^klodmem .*", "".join(re.findall(r"(?s)```sh\n(.*?)```", read("README.md")))
    )
    assert len(commands) > 5
    for command in commands:
        may_find_nothing = "--since" in command or "secrets" in command
        assert home.run(
            *shlex.split(command, comments=True)[1:], status=(0, 1) if may_find_nothing else 0
        )
