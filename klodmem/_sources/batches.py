"""Reading any history file, from its cursor, in steps of bounded size."""

import os
from collections.abc import Iterator

from klodmem._records import Batch, Chunk, Cursor, Entry, Format, Job
from klodmem._sources import archived
from klodmem._sources.lines import LineReader
from klodmem._sources.prompts import PromptsParser
from klodmem._sources.transcript import TranscriptParser

OVERSIZED = "lines over 32 MB"
_STEP = 2 * 1024 * 1024


def read_batches(job: Job) -> Iterator[Batch[Entry]]:
    """The last batch is `done`, or else names a problem."""
    try:
        yield from _archive(job) if job.found.format is Format.ARCHIVE else _lines(job)
    except OSError as error:
        yield Batch([], job.cursor, False, False, job.skipped, error.strerror or "unreadable")
    except (archived.DamagedError, archived.NewerError) as error:
        yield Batch([], Cursor(), True, True, {}, str(error))


def _lines(job: Job) -> Iterator[Batch[Entry]]:
    with open(job.found.path, "rb", buffering=256 * 1024) as file:
        if problem := _misfit(b"" if job.cursor.offset else file.readline(1024 * 1024)):
            yield Batch([], Cursor(), True, True, {}, problem)
            return
        file.seek(0)
        reader = LineReader(file, job.cursor)
        restart = not reader.resumed
        state, skipped = ("", {}) if restart else (job.cursor.state, dict(job.skipped))
        is_log = job.found.format is Format.PROMPTS
        parser = PromptsParser(job.found, skipped) if is_log else TranscriptParser(job.found, state, skipped)
        pause = reader.offset + _STEP
        for offset, line in reader:
            if line is None:
                parser.skip(OVERSIZED)
            else:
                parser.feed(offset, line)
            if reader.offset >= pause:
                yield Batch(parser.take(), reader.cursor(parser.state()), restart, False, dict(skipped))
                restart, pause = False, reader.offset + _STEP
        yield Batch(parser.take(), reader.cursor(parser.state()), restart, True, skipped)


def _misfit(first_line: bytes) -> str:
    """What an editor has done to a whole file, which is worth more to know than a count of damaged lines."""
    if b"\0" in first_line[:4] and b"{" in first_line[:8]:
        return "saved as UTF-16 or UTF-32; Claude Code's files are UTF-8"
    return "its lines end in a bare carriage return" if b"}\r{" in first_line else ""


def _archive(job: Job) -> Iterator[Batch[Entry]]:
    folder = os.path.dirname(job.found.path)
    manifest = archived.read_manifest(folder)
    yield Batch([Chunk(manifest.header, [])], Cursor(), True, False, {})
    problem = ""
    for segment in manifest.segments:
        try:
            yield Batch([Chunk(manifest.header, archived.read_segment(folder, segment))], Cursor(), False, False, {})
        except archived.DamagedError as error:
            problem = str(error)
    yield Batch([], Cursor(), False, True, {}, problem)
