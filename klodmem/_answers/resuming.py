"""How to go on with a session: by which command, and in which folder."""

import os

from klodmem._agents import AGENTS
from klodmem._answers.results import Resume
from klodmem._answers.view import View
from klodmem._disk.projects import folder_with_slug, has_slug, repository_of
from klodmem._index.snapshot import Snapshot
from klodmem._model import Source, Transcript


def resume_of(view: View, transcript: Transcript) -> Resume | None:
    """Return how to reopen a session, or None if its agent does not have it on this machine."""
    transcript = view.snapshot.transcripts.continuation(transcript)
    if transcript.source is not Source.TRANSCRIPT or transcript.machine:
        return None
    agent = AGENTS[transcript.agent]
    return Resume(
        folder=_starting_folder(view.snapshot, transcript),
        command=tuple(agent.resume(transcript)),
        environment=agent.variables_for(transcript),
        preparation=tuple(agent.prepare_resume(transcript)),
    )


def folder_to_continue_in(view: View, transcript: Transcript) -> str:
    """Return a folder on this machine for a new session that takes over from this one."""
    candidates = [view.projects.of(transcript.workspace).path]
    # Another machine's path may be some other project's here.
    if not transcript.machine:
        candidates.insert(0, _starting_folder(view.snapshot, transcript))
    for folder in candidates:
        if os.path.isdir(folder):
            return folder
    return os.getcwd()


def _starting_folder(snapshot: Snapshot, transcript: Transcript) -> str:
    """Return the folder in which a session began, or its repository if that was a worktree."""
    folder = transcript.cwd
    if not has_slug(folder, transcript.slug):
        # The project has moved. The agent finds the session only from the folder of its slug.
        folder = _folder_of_slug(snapshot, transcript.slug) or folder
    for candidate in (folder, transcript.repository, repository_of(folder)):
        if os.path.isdir(candidate):
            return candidate
    return folder


def _folder_of_slug(snapshot: Snapshot, slug: str) -> str:
    """Return a folder with this slug that another session knows or the disk has, or else ""."""
    for workspace in snapshot.transcripts.workspaces():
        if workspace.slug == slug and has_slug(workspace.folder, slug):
            return workspace.folder
    return folder_with_slug(slug, os.path.abspath(os.sep))
