"""Reading the next step of any source. This is all that a worker process does."""

from klodmem._disk.files import unwritable
from klodmem._errors import log
from klodmem._intake.archived import read_archived_session
from klodmem._intake.jobs import Job, Step
from klodmem._intake.notes import read_archived_note, read_note
from klodmem._intake.transcripts import read_prompt_log, read_transcript
from klodmem._keep.archive.layout import is_note_folder
from klodmem._keep.fields import NewerFormatError
from klodmem._keep.policy import Policy
from klodmem._model import Source


def read_step(job: Job, policy: Policy) -> Step:
    """Read on in a file, or look at a folder of the archive."""
    source = job.file.source
    try:
        if source is Source.TRANSCRIPT:
            return read_transcript(job, policy)
        if source is Source.PROMPT_LOG:
            return read_prompt_log(job, policy)
        if source is Source.ARCHIVE:
            return _read_archived(job, policy)
        return read_note(job, policy)
    except OSError as error:
        return Step(job, is_restart=False, is_done=False, problem=error.strerror or "unreadable")


def _read_archived(job: Job, policy: Policy) -> Step:
    """Look at a folder of the archive. One that cannot be read or written is a problem."""
    try:
        if is_note_folder(job.file.path):
            return read_archived_note(job, policy)
        return read_archived_session(job, policy)
    except NewerFormatError as error:
        return Step(job.restarted(), problem=str(error))
    except OSError as error:
        log().debug("cannot bring %s into order", job.file.path, exc_info=True)
        step = Step(job, is_restart=False, is_done=False, problem=error.strerror or "unreadable")
        return step._replace(archive_error=str(unwritable(job.file.path, error)))
