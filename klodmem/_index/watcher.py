"""watchfiles on a thread. Its events are only hints at which files to look at."""

import os
import threading

from klodmem._disk.files import is_within

_ENDINGS = (".jsonl", ".json", ".md", ".markdown", ".gz", ".zst")
_STEP_MS = 40  # how long a change may wait; every step also wakes an idle server


class Watcher:
    """Collects the paths that change below some folders, and sets `wake` when any does."""

    def __init__(self, folders: list[str], wake: threading.Event) -> None:
        self.error = ""
        self.ready = threading.Event()  # set once the watches are in place, or have failed
        # macOS reports a change under its real path, so that one is watched on every system.
        self._folders = [(os.path.realpath(folder), folder) for folder in folders]
        self._wake = wake
        self._stop = threading.Event()
        self._guard = threading.Lock()
        self._paths: set[str] = set()
        threading.Thread(target=self._run, name="watcher", daemon=True).start()

    def take(self) -> set[str]:
        """Return the paths that have changed since the last call."""
        with self._guard:
            paths, self._paths = self._paths, set()
        return paths

    def stop(self) -> None:
        """End the watching."""
        self._stop.set()

    def _run(self) -> None:
        """Watch until stopped. A failure is kept in `error`, for the keeper to act on."""
        try:
            if self._folders:
                self._watch()
        except BaseException as error:  # A panic in the Rust part is no Exception.
            self.error = f"{type(error).__name__}: {error}"
            self._wake.set()
        self.ready.set()

    def _watch(self) -> None:
        """Collect the paths that watchfiles reports, and wake the keeper after each batch."""
        from watchfiles import watch  # On this thread, its import does not hold up the server.

        batches = watch(
            *{real for real, _ in self._folders},
            watch_filter=lambda _, path: _matters(path),
            debounce=2 * _STEP_MS,
            step=_STEP_MS,
            stop_event=self._stop,
            rust_timeout=250,
            yield_on_timeout=True,  # The first empty batch shows that the watches are in place.
            force_polling=False,
            ignore_permission_denied=False,  # It would hide every error in adding a watch.
        )
        for changes in batches:
            for _, path in changes:
                with self._guard:
                    self._paths.update(self._as_listed(path))
            if changes:
                self._wake.set()
            self.ready.set()

    def _as_listed(self, path: str) -> list[str]:
        """Turn a real path back into those under which the index knows it."""
        paths = []
        for real, folder in self._folders:
            if is_within(path, real):
                paths.append(folder + path[len(real) :])
        return paths or [path]


def _matters(path: str) -> bool:
    """Tell whether a path is a file that we read, or is or may have been a folder of them."""
    if os.sep + ".git" + os.sep in path:
        return False
    return path.lower().endswith(_ENDINGS) or not os.path.isfile(path)
