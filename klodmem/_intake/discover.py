"""Listing the files to index. docs/privacy.md lists the same places."""

import glob
import os
from collections.abc import Iterable

from klodmem._agents import AGENTS, CLAUDE
from klodmem._disk.listing import Listing
from klodmem._disk.projects import repository_of
from klodmem._keep.policy import Policy, roots_matching
from klodmem._model import Source, SourceFile


def list_roots(policy: Policy) -> Listing:
    """All but what lies in projects, since those are known only from their transcripts."""
    listing = Listing()
    for agent in policy.agents:
        agent.list_root(listing, policy.places, "")
    for pattern in policy.settings.extra_roots:
        _list_extra_roots(listing, policy, pattern)
    listing.add_optional_tree(SourceFile(policy.places.saved, Source.NOTE))
    for root in policy.settings.notes:
        listing.add_notes(SourceFile(root, Source.NOTE))
    return listing


def _list_extra_roots(listing: Listing, policy: Policy, pattern: str) -> None:
    roots = roots_matching(pattern)
    if roots != [pattern]:
        fixed = pattern
        while glob.escape(fixed) != fixed:
            fixed = os.path.dirname(fixed)
        if not listing.poll(fixed):
            listing.away[fixed] = "missing"
        elif not roots:
            listing.away[pattern] = "nothing matches it"
    for root in roots:
        owners = [agent for agent in AGENTS.values() if agent.has_history(root)]
        if not owners and root == pattern:
            owners = [CLAUDE]  # which reports it as missing
        for agent in owners:
            if agent not in policy.agents:
                listing.refused[root] = (
                    f"it is {agent.title}'s; `klodmem agents on {agent.name}` reads it"
                )
            elif root != agent.folder(policy.places):
                agent.list_root(listing, policy.places, root)


def list_projects(listing: Listing, policy: Policy, folders: Iterable[str]) -> None:
    """What the projects on this machine hold or choose."""
    present = {folder for folder in folders if os.path.isabs(folder) and listing.poll(folder)}
    for folder in sorted(present | {repository_of(folder) for folder in present}):
        for agent in policy.agents:
            agent.list_project(listing, policy.places, folder, is_launch=folder in present)
