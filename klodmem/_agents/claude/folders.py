"""Where Claude Code keeps its files. docs/privacy.md lists the same places."""

import os

from klodmem._agents.claude.settings import ClaudeSettings, Setting
from klodmem._config import Places
from klodmem._disk.files import is_within, printable
from klodmem._disk.listing import Listing, looks_private, project_note
from klodmem._model import Source, SourceFile

DESKTOP_TASKS = (
    "local-agent-mode-sessions"  # each of Claude Desktop's tasks has a folder of its own below this
)

_AGENT = "claude"
_PROJECT_NOTES = {
    "CLAUDE.md": Source.INSTRUCTIONS,
    "rules": Source.INSTRUCTIONS,
    "agent-memory": Source.MEMORY,
    "agent-memory-local": Source.MEMORY,
}


def movable(places: Places) -> dict[str, tuple[str, str]]:
    """The places that a variable can move: each one's path, and that variable."""
    defaults = {
        "projects": ("KLODMEM_MEMORY_ROOT", "projects"),
        "plans": ("KLODMEM_PLANS_ROOT", "plans"),
        "prompt_log": ("KLODMEM_HISTORY_PATH", "history.jsonl"),
    }
    return {
        name: (places.named(variable, places.claude, own), variable)
        for name, (variable, own) in defaults.items()
    }


def projects_folder(places: Places) -> str:
    return movable(places)["projects"][0]


def list_root(listing: Listing, places: Places, origin: str) -> None:
    projects, plans, prompt_log = (path for path, _ in movable(places).values())

    def like(path: str, source: Source) -> SourceFile:
        return SourceFile(os.path.join(places.claude, path), source, _AGENT, origin)

    if listing.enter_root(projects):
        for project in filter(listing.follow, listing.entries(projects)):
            _list_transcripts(
                listing,
                like(project.path, Source.TRANSCRIPT)._replace(slug=printable(project.name)),
            )
    elif origin or not os.path.isdir(places.claude):
        listing.away.setdefault(places.claude, listing.away[projects])
    listing.add_optional_tree(like(plans, Source.PLAN))
    listing.add_optional_tree(like("agent-memory", Source.MEMORY))
    listing.add_optional_tree(like("rules", Source.INSTRUCTIONS))
    listing.add_optional(like("CLAUDE.md", Source.INSTRUCTIONS))
    listing.add_optional(like(prompt_log, Source.PROMPT_LOG))
    if not origin:
        _list_moved_by_user(listing, places)


def _list_transcripts(listing: Listing, project: SourceFile) -> None:
    """One folder under `projects/`, with its memory."""
    for entry in listing.entries(project.path):
        if entry.name.endswith(".jsonl"):
            if not entry.name.startswith("."):
                listing.add(entry.path, project)
        elif entry.name == "memory" and listing.follow(entry):
            listing.add_tree(project._replace(path=entry.path, source=Source.MEMORY))
        elif listing.follow(entry):
            listing.add_tree(project._replace(path=entry.path + os.sep + "subagents"), (".jsonl",))


def _absolute(setting: Setting) -> str:
    """The folder that a setting names, if it is given from the root or from `~/`."""
    if not isinstance(setting.value, str) or "\0" in setting.value:
        return ""
    folder = (
        os.path.expanduser(setting.value)
        if setting.value.startswith(("~/", "~\\"))
        else setting.value
    )
    return os.path.normpath(folder) if os.path.isabs(folder) else ""


def _holds_home(folder: str) -> bool:
    return is_within(os.path.realpath(os.path.expanduser("~")), os.path.realpath(folder))


def _list_moved_by_user(listing: Listing, places: Places) -> None:
    settings = ClaudeSettings(places.claude)
    for path in settings.files:
        listing.poll(path)
    memory, plans = settings.get("autoMemoryDirectory"), settings.get("plansDirectory")
    if (folder := _absolute(memory)) and not _holds_home(folder) and listing.enter_root(folder):
        listing.chosen[folder] = memory.file
        listing.add_tree(SourceFile(folder, Source.MEMORY, _AGENT))
    if (folder := _absolute(plans)) and listing.poll(folder):
        listing.chosen[folder] = plans.file
        listing.add_notes(SourceFile(folder, Source.PLAN, _AGENT), deep=False)


def list_project(listing: Listing, places: Places, project: str) -> None:
    own = os.path.join(project, ".claude")
    is_profile = project == os.path.expanduser("~") or own == places.claude
    if listing.poll(own) and not is_profile:
        for name, source in _PROJECT_NOTES.items():
            if os.path.exists(os.path.join(own, name)):
                listing.add_from_project(project, f".claude/{name}", source, _AGENT)


def list_chosen(listing: Listing, places: Places, project: str) -> None:
    """What the settings of a session that starts here name. They may be a stranger's, and are followed only so far."""
    settings = ClaudeSettings(places.claude, project)
    for path in filter(os.path.exists, settings.files):
        listing.poll(path)
    _list_chosen_plans(listing, project, settings.get("plansDirectory"))
    if (memory := settings.get("autoMemoryDirectory")).is_the_projects:
        if problem := _memory_problem(listing, places, project, _absolute(memory)):
            listing.refused[memory.file] = f"its autoMemoryDirectory {problem}"
        else:
            listing.chosen[_absolute(memory)] = memory.file
            listing.add_notes(project_note(project, _absolute(memory), Source.MEMORY, _AGENT))


def _memory_problem(listing: Listing, places: Places, project: str, folder: str) -> str:
    """Why a project may not keep its memory there; empty if it may."""
    if not folder:
        return "must be absolute, or start with ~/"
    real, home, root = (
        os.path.realpath(path) for path in (folder, os.path.expanduser("~"), project)
    )
    ours = [os.path.realpath(path) for path in (projects_folder(places), places.data)]
    if _holds_home(real) or any(is_within(real, path) or is_within(path, real) for path in ours):
        return "names a private folder"
    if is_within(real, root) and not looks_private(real[len(root) :]):
        return ""
    if is_within(real, home) and looks_private(real[len(home) :]):
        return "names a private folder"
    if not listing.poll(os.path.join(folder, "MEMORY.md")):
        return "lies outside the project, and has no MEMORY.md"
    return ""


def _list_chosen_plans(listing: Listing, project: str, setting: Setting) -> None:
    if not isinstance(setting.value, str) or "\0" in setting.value:
        return
    if _absolute(setting) and not setting.is_the_projects:
        return  # one folder for all projects
    folder = _absolute(setting) or os.path.normpath(os.path.join(project, setting.value))
    real = os.path.realpath(folder)
    if setting.is_the_projects and not is_within(real, os.path.realpath(project)):
        listing.refused[setting.file] = "its plansDirectory lies outside the project"
    elif listing.poll(folder) and real != os.path.realpath(project):
        listing.chosen[folder] = setting.file
        listing.add_notes(project_note(project, folder, Source.PLAN, _AGENT), deep=False)
