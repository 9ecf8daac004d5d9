import os

import pytest


@pytest.fixture(autouse=True)
def scratch_environment(tmp_path, monkeypatch):
    """Keep every test, and every process it starts, away from the real home folder."""
    for name in list(os.environ):
        if name.startswith(("CLAUDE", "KLODMEM_")):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.chdir(home)
    return home
