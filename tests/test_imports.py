"""klodmem starts in a project, which may be a stranger's. No process of it imports from there."""

import os
import subprocess
import sys

import pytest

MODULES = ["signal", "types", "pickle", "socket", "threading", "json", "sqlite3", "selectors"]
# As pip writes it.
LAUNCHER = "from klodmem._front.cli import main\nif __name__ == '__main__':\n    main()\n"


@pytest.mark.usefixtures("without_coverage")
@pytest.mark.parametrize("python_path", [None, os.pathsep + "nowhere"])
def test_a_projects_modules_are_never_run(home, python_path):
    home.session().fill(9)  # enough for workers
    project, proof = home.path / "cloned", home.path / "proof"
    # With the project on PYTHONPATH, Python itself has loaded `types` before klodmem runs.
    for module in set(MODULES) - {python_path and "types"}:
        home.write(project / f"{module}.py", f"open({str(proof)!r}, 'w').close()")
    environment = dict(os.environ, **({"PYTHONPATH": python_path} if python_path else {}))
    launcher = home.write("bin/launch.py", LAUNCHER)
    command = [sys.executable, launcher, "index"]
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    assert "Indexed 1 transcript" in done.stdout, done.stderr
    assert not proof.exists()
