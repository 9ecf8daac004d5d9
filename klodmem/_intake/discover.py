"""Listing the files to index. docs/privacy.md lists the same places."""

import os
from collections.abc import Iterable

from klodmem._agents import AGENTS, CLAUDE
from klodmem._disk.listing import Listing
from klodmem._disk.projects import repository_of, slug_of
from klodmem._keep.policy import Policy, is_pattern, roots_matching
from klodmem._model import Source, SourceFile


def list_roots(policy: Policy) -> Listing:
    """List all but what lies in projects. Those are known only from their transcripts."""
    listing = Listing()
    for agent in policy.agents:
        agent.list_root(listing, policy.places, "")
    for pattern in policy.settings.extra_roots:
        _list_extra_roots(listing, policy, pattern)
    listing.add_optional_tree(SourceFile(policy.places.saved, Source.NOTE))
    for root in policy.settings.notes:
        listing.add_notes(SourceFile(root, Source.NOTE))

    for file in list(listing.files.values()):
        if file.source is Source.PLAN and not file.folder:
            listing.files[file.path] = _in_its_project(file, policy)
    return listing


def _in_its_project(plan: SourceFile, policy: Policy) -> SourceFile:
    """File a plan under the project whose sessions wrote it, if there is just one."""
    writers = policy.ties.writers_of(plan)
    projects = {writer.repository or writer.folder for writer in writers}
    if len(projects) != 1:
        return plan
    (folder,) = projects
    return plan._replace(slug=slug_of(folder), folder=folder)


def _list_extra_roots(listing: Listing, policy: Policy, pattern: str) -> None:
    """List the folders that one entry of `extra_roots` names."""
    roots = roots_matching(pattern)
    if roots != [pattern]:
        _watch_pattern(listing, pattern, has_matches=bool(roots))
    for root in roots:
        owners = [agent for agent in AGENTS.values() if agent.has_history(root)]
        if not owners and root == pattern:
            owners = [CLAUDE]  # Its listing reports the root as missing.
        for agent in owners:
            if agent not in policy.agents:
                advice = f"`klodmem agents on {agent.name}` reads it"
                listing.refused[root] = f"it is {agent.title}'s; {advice}"
            elif root != agent.folder(policy.places):
                agent.list_root(listing, policy.places, root)


def _watch_pattern(listing: Listing, pattern: str, *, has_matches: bool) -> None:
    """Keep an eye on the folder in which new matches of a pattern would appear."""
    fixed = pattern
    while is_pattern(fixed):
        fixed = os.path.dirname(fixed)
    if not listing.poll(fixed):
        listing.away[fixed] = "missing"
    elif not has_matches:
        listing.away[pattern] = "nothing matches it"


def list_projects(listing: Listing, policy: Policy, folders: Iterable[str]) -> None:
    """List what these folders, in which sessions began, and their repositories hold or choose."""
    present = {folder for folder in folders if os.path.isabs(folder) and listing.poll(folder)}
    repositories = set(map(repository_of, present))
    for folder in sorted(present | repositories):
        for agent in policy.agents:
            agent.list_project(listing, policy.places, folder, is_launch=folder in present)
