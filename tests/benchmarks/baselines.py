"""What klodmem's speed is measured against. Each runs as a process of its own.

python -m tests.benchmarks.baselines parse FOLDER | serve
"""

import json
import re
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path


def parse(folder):
    """Only `json.loads` on each line."""
    for path in Path(folder).rglob("*.jsonl"):
        with open(path, "rb") as file:
            for line in file:
                try:  # noqa: SIM105 - `suppress` would slow the baseline
                    json.loads(line)
                except ValueError:
                    pass


def serve():
    """An empty server on the same SDK."""
    from mcp.server.mcpserver import MCPServer

    MCPServer("empty").run()


class PlainIndex:
    """FTS5 with porter stemming and any-word BM25, over the very texts that klodmem holds."""

    def __init__(self, path, texts):
        self._db = sqlite3.connect(path)
        with suppress(sqlite3.OperationalError), self._db:  # it exists from an earlier run
            self._db.execute("CREATE VIRTUAL TABLE t USING fts5(text, tokenize='porter unicode61')")
            self._db.executemany("INSERT INTO t VALUES (?)", ((text,) for text in texts))

    def search(self, query):
        words = " OR ".join(f'"{word}"' for word in dict.fromkeys(re.findall(r"[^\W_]+", query)))
        return self._db.execute(
            "SELECT rowid FROM t WHERE t MATCH ? ORDER BY bm25(t) LIMIT 10", (words,)
        ).fetchall()


if __name__ == "__main__":
    {"parse": parse, "serve": serve}[sys.argv[1]](*sys.argv[2:])
