"""Starting an agent's program. No shell ever sees its arguments, which come from transcripts."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence

from klodmem._answers.results import Resume
from klodmem._disk.files import read_text
from klodmem._errors import UsageError
from klodmem._front.render.resume import resume_command

# The last line of a launcher that npm or pnpm wrote has the real program, relative to the
# launcher's folder, before the arguments: "%dp0%\node_modules\x\cli.js" %*
_LAUNCHED_PROGRAM = re.compile(r'"%~?dp0%?\\([^"%]+)"\s+%\*')
_LONGEST_LAUNCHER = 16 * 1024
# cmd.exe gives a meaning to these, even between quotes.
_SPECIAL_TO_CMD = frozenset('"%!^&|<>()\r\n')


def run_agent(target: Resume) -> int:
    """Run an agent in its session's folder. Where it can, it takes this process's place."""
    if not shutil.which(target.command[0]):
        raise UsageError(
            f"`{target.command[0]}` is not on the PATH. Where it is, run: {resume_command(target)}"
        )
    if not os.path.isdir(target.folder):
        raise UsageError(
            f"The session's folder, {target.folder}, is gone. Create it again to resume there, "
            "or add --in AGENT to go on in a new session."
        )
    command = without_shell(target.command)
    environment = {**os.environ, "PWD": target.folder, **target.environment}
    if target.preparation:
        preparation = without_shell(target.preparation)
        status = subprocess.call(preparation, cwd=target.folder, env=environment)
        if status:
            return status
    if sys.platform != "win32":
        os.chdir(target.folder)
        os.execve(command[0], command, environment)
    return subprocess.call(command, cwd=target.folder, env=environment)


def without_shell(command: Sequence[str]) -> list[str]:
    """Return a command with its program's full path, in a form that no shell can misread.

    Windows runs a `.cmd` file through cmd.exe, and npm installs every agent as one.
    """
    name, *arguments = command
    program = os.path.abspath(shutil.which(name) or name)
    if not program.lower().endswith((".cmd", ".bat")):
        return [program, *arguments]
    real_program = _behind_launcher(program)
    if real_program:
        return [*real_program, *arguments]
    if all(map(_SPECIAL_TO_CMD.isdisjoint, arguments)):
        return [program, *arguments]
    raise UsageError(
        f"{program} is a batch file, and cmd.exe could run parts of the session's text. "
        "Add --print, and paste the prompt into the agent yourself."
    )


def _behind_launcher(launcher: str) -> list[str]:
    """Return the command that an npm launcher runs, or nothing if it is no such launcher."""
    named = _LAUNCHED_PROGRAM.search(read_text(launcher, _LONGEST_LAUNCHER))
    if not named:
        return []
    folder = os.path.dirname(launcher)
    program = os.path.join(folder, *named[1].split("\\"))
    if program.lower().endswith(".exe"):
        return [program]
    node = shutil.which(os.path.join(folder, "node.exe")) or shutil.which("node")
    return [os.path.abspath(node), program] if node else []
