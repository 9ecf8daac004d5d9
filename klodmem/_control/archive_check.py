"""Reading the whole archive, and mending what can be."""

import os
from typing import NamedTuple

from klodmem._answers.engine import Engine
from klodmem._disk.files import printable
from klodmem._keep import archive
from klodmem._keep.archive_files import MANIFEST, Contents, folders, rewrite
from klodmem._keep.rule_files import stored_files

_WAIT = 60


class Check(NamedTuple):
    transcripts: int
    mended: list[str]
    damage: dict[str, str]  # folder -> what is wrong with it


def find_damage(root: str) -> dict[str, str]:
    """Folder -> what is wrong with it."""
    problems = {folder: _problem(contents) for folder, contents in archive.survey(root)}
    return {folder: problem for folder, problem in problems.items() if problem}


def _problem(contents: Contents | str) -> str:
    if isinstance(contents, str):
        return contents
    return contents.problem or (f"{MANIFEST} is missing or empty" if _lacks_manifest(contents) else "")


def _lacks_manifest(contents: Contents) -> bool:
    return bool(contents.sound) and not contents.has_manifest and MANIFEST not in contents.damaged


def check_archive(engine: Engine) -> Check:
    root = engine.places.archive
    before = find_damage(root)
    engine.index.sync()
    if before:
        engine.index.indexer.mend_archive({os.path.basename(folder) for folder in before}, _WAIT)
        with stored_files(engine.places):
            for folder, contents in archive.survey(root):
                if not isinstance(contents, str) and _lacks_manifest(contents):
                    rewrite(folder, contents, contents.manifest.transcript, contents.passages)
    after = find_damage(root) if before else {}
    mended = [printable(folder) for folder in before if folder not in after]
    return Check(len(folders(root)), mended, {printable(folder): why for folder, why in after.items()})
