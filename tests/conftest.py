import os

import pytest

pytest.register_assert_rewrite("tests.client", "tests.support")

from tests.client import Client  # noqa: E402
from tests.support import Home  # noqa: E402


@pytest.fixture(autouse=True)
def scratch_environment(tmp_path, monkeypatch):
    """Keep every test, and every process it starts, away from the real home folder."""
    for name in list(os.environ):
        if name.startswith(
            ("CLAUDE", "KLODMEM_", "CODEX", "COPILOT", "PI_", "GEMINI", "OPENCODE", "XDG_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.delenv(
        "PYTHONDONTWRITEBYTECODE", raising=False
    )  # else each command would compile klodmem anew
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def home(scratch_environment):
    return Home(scratch_environment)


@pytest.fixture
def serve():
    """Starts real servers, and ends them with the test."""
    started = []

    def start(**options):
        started.append(Client(**options))
        return started[-1]

    yield start
    for client in started:
        client.close()
