"""Reading the next step of any file."""

import os

from klodmem._intake.markdown import read_note
from klodmem._intake.sessions import plans_written, read_sessions
from klodmem._intake.steps import Chunk, Job, Screen, Step, fresh
from klodmem._keep.archive_files import read_folder
from klodmem._keep.segments import NewerError
from klodmem._model import SESSION_SOURCES, Source, SourceFile


def read_step(job: Job, screen: Screen) -> Step:
    try:
        if job.found.source is Source.ARCHIVE:
            return _read_archived(job.found, screen)
        if job.found.source in SESSION_SOURCES:
            return read_sessions(job, screen)
        return read_note(job.found, screen)
    except OSError as error:
        return Step(job, is_restart=False, is_done=False, problem=error.strerror or "unreadable")


def _read_archived(found: SourceFile, screen: Screen) -> Step:
    try:
        contents = read_folder(os.path.dirname(found.path))
    except NewerError as error:
        return Step(fresh(found), problem=str(error))
    times = [passage.time for passage in contents.passages if passage.time]
    lines = max((passage.line for passage in contents.passages), default=0)
    transcript = contents.manifest.transcript._replace(
        first=min(times, default=0), last=max(times, default=0), lines=lines
    )
    passages = [
        screen.secrets.without_copies(p._replace(id=at)) for at, p in enumerate(contents.passages)
    ]
    transcript, kept = screen.rules.apply(transcript, passages)
    chunks = (
        [Chunk(transcript, kept, [0] * len(passages), plans_written(transcript, passages))]
        if passages
        else []
    )
    return Step(fresh(found), chunks, is_withheld=kept != passages, problem=contents.problem)
