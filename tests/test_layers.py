import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = """__main__ _front _control _answers _search _index stages _intake _keep _agents
    _text _config _disk _model _errors""".split()


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def modules():
    for path in (ROOT / "klodmem").rglob("*.py"):
        yield path, path.relative_to(ROOT / "klodmem").parts[0].removesuffix(".py")


def test_imports_point_down():
    upward = [
        (path.name, name)
        for path, layer in modules()
        for name in imports(path)
        if name.startswith("klodmem.") and LAYERS.index(name.split(".")[1]) < LAYERS.index(layer)
    ]
    assert upward == []


def test_only_the_index_talks_to_its_database():
    outside = {
        path.name for path, layer in modules() if layer != "_index" and "sqlite3" in imports(path)
    }
    # Two use a database of their own, in memory, and the others read OpenCode's or Codex's.
    assert outside == {"stems.py", "doctor.py", "database.py", "sessions.py", "log.py"}


@pytest.mark.usefixtures("without_coverage")
def test_two_dependencies_and_a_search_imports_neither(cli):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert [name.partition(">")[0] for name in declared] == ["mcp", "watchfiles"]
    cli("index")  # The first run asks for the machine's name, which on Windows takes `socket`.
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "klodmem", "search", "x"], capture_output=True
    )
    imported = {line.rpartition(b"|")[2].strip().decode() for line in done.stderr.splitlines()}
    assert "sqlite3" in imported and not imported & {"mcp", "watchfiles", "numpy", "socket"}


def test_no_connection_leaves_the_index():
    def names(path):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        return {
            getattr(node, "attr", None) or getattr(node, "name", None) for node in ast.walk(tree)
        }

    reaching = {"db", "_db", "connect", "Connection", "execute"}
    assert {
        path.name
        for path, layer in modules()
        if layer not in ("_index", "_agents") and names(path) & reaching
    } == {
        "stems.py",
        "doctor.py",
    }
