import os
import subprocess
import sys

import pytest

PLUGINS = '''
import os, sys, threading, time

TOPICS = [("car", "automobile"), ("dog", "puppy"), ("soup", "broth")]


class Topics:
    """Puts a text at the topics that it names, and misbehaves as its options say."""

    def __init__(self, options):
        self.fault, self.log = options.get("fault"), options.get("log")
        self.fingerprint = options.get("fingerprint", "topics")
        if self.fault == "loading":
            threading.Thread(target=time.sleep, args=(600,), daemon=False).start()
            time.sleep(600)
        if self.fault == "exit":
            sys.exit(3)

    def prepare(self):
        self.note(["prepare"])

    def note(self, lines):
        if self.log:
            with open(self.log, "a") as file:
                file.writelines(line.replace("\\n", " ") + "\\n" for line in lines)

    def misbehave(self, answer):
        if self.fault == "slow":
            time.sleep(600)
        if self.fault == "raising":
            raise RuntimeError("no luck")
        if self.fault == "noisy":
            print("noise")
            os.write(1, b"more noise\\n")
        return {"shape": answer * 2, "nan": [[float("nan")]], "none": None}.get(self.fault, answer)

    def embed(self, texts, *, kind):
        self.note(f"{kind} {text}" for text in texts)
        if self.fault in texts:
            raise RuntimeError("not that text")
        return self.misbehave([self.vector(text) for text in texts])

    def vector(self, text):
        return [float(any(word in text for word in words)) for words in TOPICS]

    def score(self, query, texts):
        return self.misbehave([float("best" in text) for text in texts])
'''


@pytest.fixture(scope="session")
def numpy_works():
    """Tell whether numpy can be imported. Under Wine 8, that ends the process."""
    attempt = subprocess.run([sys.executable, "-c", "import numpy"], capture_output=True)
    return attempt.returncode == 0


@pytest.fixture
def plugins(tmp_path, monkeypatch, numpy_works):
    """Install the stage `topics`, as embedder and reranker, for the processes of a test."""
    info = tmp_path / "site/topics-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: topics\nVersion: 1\n")
    groups = ("klodmem.embedders", "klodmem.rerankers")
    (info / "entry_points.txt").write_text(
        "".join(f"[{group}]\ntopics = topics:Topics\n" for group in groups)
    )
    (info.parent / "topics.py").write_text(PLUGINS)
    if not numpy_works:
        (info.parent / "numpy.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(info.parent), prepend=os.pathsep)
    return info.parent
