"""Every format that is indexed, by the name under which the index stores it."""

from klodmem._records import Source
from klodmem._sources.markdown import INSTRUCTIONS, MEMORY, NOTE, PLAN
from klodmem._sources.prompts import PROMPT_LOG
from klodmem._sources.transcript import TRANSCRIPT
from klodmem._store.archive_files import ARCHIVE

SOURCES: dict[str, Source] = {
    source.name: source for source in (TRANSCRIPT, PROMPT_LOG, ARCHIVE, INSTRUCTIONS, MEMORY, NOTE, PLAN)
}
