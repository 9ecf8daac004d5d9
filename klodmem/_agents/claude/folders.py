"""Where Claude Code keeps its files. docs/privacy.md lists the same places."""

import os

from klodmem._agents.claude.settings import ClaudeSettings, Setting
from klodmem._config import Places
from klodmem._disk.files import is_within, printable, read_json
from klodmem._disk.listing import Listing, looks_private, project_note
from klodmem._model import Source, SourceFile

_AGENT = "claude"
# What a project's .claude folder may hold.
_PROJECT_NOTES = {
    "CLAUDE.md": Source.INSTRUCTIONS,
    "rules": Source.INSTRUCTIONS,
    "agent-memory": Source.MEMORY,
    "agent-memory-local": Source.MEMORY,
}
# The places that a variable can move: that variable, and the default in Claude Code's folder.
_MOVABLE = {
    "projects": ("KLODMEM_MEMORY_ROOT", "projects"),
    "plans": ("KLODMEM_PLANS_ROOT", "plans"),
    "prompt_log": ("KLODMEM_HISTORY_PATH", "history.jsonl"),
}
# Claude Desktop writes this file beside a session that the user has archived or deleted.
_RELEASE_MARK = ".desktop-released.json"


def movable_places(places: Places) -> dict[str, tuple[str, str]]:
    """Return the places that a variable can move, by name, as a path and that variable."""
    return {name: (_path_of(places, name), _MOVABLE[name][0]) for name in _MOVABLE}


def _path_of(places: Places, name: str) -> str:
    """Return where one of the movable places is."""
    variable, default = _MOVABLE[name]
    return places.named(variable, places.claude, default)


# Claude Code's own folder


def list_root(listing: Listing, places: Places, origin: str) -> None:
    """Add the transcripts, memory, plans, instructions and prompt log of a Claude Code folder."""

    def source_file(path: str, source: Source) -> SourceFile:
        return SourceFile(os.path.join(places.claude, path), source, _AGENT, origin)

    projects = _path_of(places, "projects")
    if listing.enter_root(projects):
        for entry in listing.entries(projects):
            if listing.watch_if_folder(entry):
                project = source_file(entry.path, Source.TRANSCRIPT)
                _list_sessions(listing, project._replace(slug=printable(entry.name)))
    elif origin or not os.path.isdir(places.claude):
        listing.away.setdefault(places.claude, listing.away[projects])
    listing.add_optional_tree(source_file(_path_of(places, "plans"), Source.PLAN))
    listing.add_optional_tree(source_file("agent-memory", Source.MEMORY))
    listing.add_optional_tree(source_file("rules", Source.INSTRUCTIONS))
    listing.add_optional(source_file("CLAUDE.md", Source.INSTRUCTIONS))
    listing.add_optional(source_file(_path_of(places, "prompt_log"), Source.PROMPT_LOG))
    if not origin:
        _list_moved_by_user(listing, places)


def _list_sessions(listing: Listing, project: SourceFile) -> None:
    """Add the sessions, subagents and memory of one folder under `projects/`."""
    entries = listing.entries(project.path)
    deleted = _deleted_sessions(entries)
    for entry in entries:
        session = project
        if deleted and entry.name.removesuffix(".jsonl") in deleted:
            session = project._replace(is_deleted=True)
        if entry.name.endswith(".jsonl"):
            if not entry.name.startswith("."):
                listing.add(entry.path, session)
        elif not listing.watch_if_folder(entry):
            continue
        elif entry.name == "memory":
            listing.add_tree(project._replace(path=entry.path, source=Source.MEMORY))
        else:
            subagents = entry.path + os.sep + "subagents"
            listing.add_tree(session._replace(path=subagents), (".jsonl",))


def _deleted_sessions(entries: list[os.DirEntry[str]]) -> set[str]:
    """Return the sessions that the user deleted in Claude Desktop, whose files stay for a while."""
    deleted = set()
    for entry in entries:
        if entry.name.endswith(_RELEASE_MARK) and read_json(entry.path).get("reason") == "delete":
            deleted.add(entry.name.removesuffix(_RELEASE_MARK))
    return deleted


def _list_moved_by_user(listing: Listing, places: Places) -> None:
    """Add the folders for memory and plans that the user's own settings name."""
    settings = ClaudeSettings(places.claude)
    for path in settings.files:
        listing.poll(path)

    memory = settings.get("autoMemoryDirectory")
    folder = _absolute_folder(memory)
    if folder and not _contains_home(folder) and listing.enter_root(folder):
        listing.chosen[folder] = memory.file
        listing.add_tree(SourceFile(folder, Source.MEMORY, _AGENT))

    plans = settings.get("plansDirectory")
    folder = _absolute_folder(plans)
    if folder and listing.poll(folder):
        listing.chosen[folder] = plans.file
        listing.add_notes(SourceFile(folder, Source.PLAN, _AGENT), deep=False)


def _is_path(setting: Setting) -> bool:
    """Return whether a setting's value can be used as a path."""
    return isinstance(setting.value, str) and "\0" not in setting.value


def _absolute_folder(setting: Setting) -> str:
    """Return the folder that a setting names from the root or from `~/`, or else ""."""
    if not _is_path(setting):
        return ""
    folder: str = setting.value
    if folder.startswith(("~/", "~\\")):
        folder = os.path.expanduser(folder)
    return os.path.normpath(folder) if os.path.isabs(folder) else ""


def _contains_home(folder: str) -> bool:
    """Return whether a folder is the home folder, or lies above it."""
    home = os.path.realpath(os.path.expanduser("~"))
    return is_within(home, os.path.realpath(folder))


# A project's folder


def list_project(listing: Listing, places: Places, project: str) -> None:
    """Add the notes in a project's `.claude`, and its `AGENTS.md` if Claude Code reads that."""
    dot_claude = os.path.join(project, ".claude")
    is_profile = project == os.path.expanduser("~") or dot_claude == places.claude
    if listing.poll(dot_claude) and not is_profile:
        for name, source in _PROJECT_NOTES.items():
            if os.path.exists(os.path.join(dot_claude, name)):
                listing.add_from_project(project, f".claude/{name}", source, _AGENT)
    claude_files = (os.path.join(folder, "CLAUDE.md") for folder in (project, dot_claude))
    if not any(map(os.path.exists, claude_files)):
        listing.add_from_project(project, "AGENTS.md", Source.INSTRUCTIONS, _AGENT)


def list_named_by_settings(listing: Listing, places: Places, project: str) -> None:
    """Add the folders for memory and plans that a session in this project would use.

    A project's settings may be a stranger's, so they cannot name just any folder.
    """
    settings = ClaudeSettings(places.claude, project)
    for path in settings.files:
        if os.path.exists(path):
            listing.poll(path)
    _list_project_plans(listing, project, settings.get("plansDirectory"))

    memory = settings.get("autoMemoryDirectory")
    if not memory.is_from_project:
        return
    folder = _absolute_folder(memory)
    problem = _memory_folder_problem(listing, places, project, folder)
    if problem:
        listing.refused[memory.file] = f"its autoMemoryDirectory {problem}"
    else:
        listing.chosen[folder] = memory.file
        listing.add_notes(project_note(project, folder, Source.MEMORY, _AGENT))


def _memory_folder_problem(listing: Listing, places: Places, project: str, folder: str) -> str:
    """Return why a project may not keep its memory in a folder, or "" if it may."""
    if not folder:
        return "must be absolute, or start with ~/"
    real = os.path.realpath(folder)
    if _contains_home(real):
        return "names a private folder"
    for reserved in map(os.path.realpath, (_path_of(places, "projects"), places.data)):
        if is_within(real, reserved) or is_within(reserved, real):
            return "names a private folder"
    root = os.path.realpath(project)
    if is_within(real, root) and not looks_private(real.removeprefix(root)):
        return ""
    home = os.path.realpath(os.path.expanduser("~"))
    if is_within(real, home) and looks_private(real.removeprefix(home)):
        return "names a private folder"
    if not listing.poll(os.path.join(folder, "MEMORY.md")):
        return "lies outside the project, and has no MEMORY.md"
    return ""


def _list_project_plans(listing: Listing, project: str, setting: Setting) -> None:
    """Add the plans of a project for which `plansDirectory` names a folder of its own."""
    if not _is_path(setting):
        return
    folder = _absolute_folder(setting)
    if folder and not setting.is_from_project:
        return  # All projects share that folder, and `list_root` has added it.
    folder = folder or os.path.normpath(os.path.join(project, setting.value))
    real = os.path.realpath(folder)
    root = os.path.realpath(project)
    if setting.is_from_project and not is_within(real, root):
        listing.refused[setting.file] = "its plansDirectory lies outside the project"
    elif listing.poll(folder) and real != root:
        listing.chosen[folder] = setting.file
        listing.add_notes(project_note(project, folder, Source.PLAN, _AGENT), deep=False)
