"""Run the tests, in a virtual environment that this makes in .venv. Arguments go to pytest."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

if not PYTHON.exists():
    venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
install = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", ".[test]"]
test = [PYTHON, "-m", "pytest", "--quiet", "--numprocesses=auto", "--maxprocesses=4", *sys.argv[1:]]
sys.exit(subprocess.call(install, cwd=ROOT) or subprocess.call(test, cwd=ROOT))
