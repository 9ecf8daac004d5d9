"""Pythons that lack something."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import klodmem

# What SQLite has gained since 3.31, the oldest that klodmem supports.
NEWER_SQL = (
    r"\b(?:iif|unixepoch|concat|string_agg|octet_length|ceil|floor|ln|pow|sqrt|jsonb\w*)\("
    r"|\b(?:RETURNING|MATERIALIZED|STRICT|RIGHT JOIN|FULL JOIN|DROP COLUMN|DISTINCT FROM)\b"
    r"|sqlite_schema|contentless_delete|->>"
)
WITHOUT_SEMAPHORES = """
import sys
sys.modules["multiprocessing.synchronize"] = None
from klodmem._front.cli import main
main()
"""


def test_no_statement_needs_a_newer_sqlite():
    found = []
    for path in (Path(klodmem.__file__).parent / "_index").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                found += re.findall(NEWER_SQL, node.value)
    assert found == []


@pytest.mark.slow
def test_a_large_history_is_built_without_semaphores(home):
    for _ in range(3):
        home.session().fill(3.2)
    command = [sys.executable, "-c", WITHOUT_SEMAPHORES, "index"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "4,800 passages" in done.stdout, done.stderr
