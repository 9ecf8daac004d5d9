import os

import pytest

pytest.register_assert_rewrite("tests.client", "tests.commands", "tests.support")

from tests.client import Client  # noqa: E402
from tests.commands import Commands  # noqa: E402
from tests.support import Home  # noqa: E402

VARIABLES = ("CLAUDE", "KLODMEM_", "CODEX", "COPILOT", "PI_", "GEMINI", "OPENCODE", "XDG_")


@pytest.fixture(autouse=True)
def scratch_environment(tmp_path, monkeypatch):
    """Keep every test, and every process it starts, away from the real home folder."""
    for name in list(os.environ):
        if name.startswith(VARIABLES):
            monkeypatch.delenv(name)
    # With this one set, each command would compile klodmem anew.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def home(scratch_environment, request):
    """Return the test's home. Starting a process takes long, so the quick tests do so sparingly."""
    is_about_processes = request.path.parent.name in ("tests", "cli", "server", "stages")
    is_slow = request.node.get_closest_marker("slow") is not None
    return Home(scratch_environment, spawns=is_about_processes or is_slow)


@pytest.fixture
def without_coverage(monkeypatch):
    """For tests of what a process imports. Coverage would load its own modules there first."""
    monkeypatch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)


@pytest.fixture
def cli(home):
    return Commands()


@pytest.fixture
def clean_up(cli):
    """Removes sessions as the agent's clean-up would, once klodmem has seen them."""

    def remove(*sessions):
        for session in sessions:
            session.age(40)
        cli("index")
        for session in sessions:
            session.path.unlink()
        cli("index")

    return remove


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
