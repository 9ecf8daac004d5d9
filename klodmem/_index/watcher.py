"""watchfiles on a thread. Its events are only hints at what to stat."""

import os
import threading

from klodmem._disk.files import is_within

_ENDINGS = (".jsonl", ".md", ".markdown")
_STEP_MS = 40  # how long a change may wait; every step is also a wake-up of an idle server


class Watcher:
    def __init__(self, folders: list[str], wake: threading.Event) -> None:
        self.error = ""
        self.ready = threading.Event()  # set once the watches are in place, or have failed
        # macOS reports a change under its real path, whichever path was watched. So every system is given that one.
        self._folders = [(os.path.realpath(folder), folder) for folder in folders]
        self._wake = wake
        self._stop = threading.Event()
        self._guard = threading.Lock()
        self._paths: set[str] = set()
        threading.Thread(target=self._run, name="watcher", daemon=True).start()

    def take(self) -> set[str]:
        with self._guard:
            paths, self._paths = self._paths, set()
        return paths

    def stop(self) -> None:
        self._stop.set()

    def _as_listed(self, path: str) -> list[str]:
        return [
            folder + path[len(real) :] for real, folder in self._folders if is_within(path, real)
        ] or [path]

    def _run(self) -> None:
        try:
            from watchfiles import watch

            if self._folders:
                for changes in watch(
                    *{real for real, _ in self._folders},
                    watch_filter=lambda _, path: _matters(path),
                    debounce=2 * _STEP_MS,
                    step=_STEP_MS,
                    stop_event=self._stop,
                    rust_timeout=250,
                    yield_on_timeout=True,
                    force_polling=False,
                    ignore_permission_denied=False,
                ):
                    if changes:
                        with self._guard:
                            self._paths.update(
                                known for _, path in changes for known in self._as_listed(path)
                            )
                        self._wake.set()
                    self.ready.set()
        except BaseException as error:  # a panic in the Rust part is no Exception
            self.error = f"{type(error).__name__}: {error}"
            self._wake.set()
        self.ready.set()


def _matters(path: str) -> bool:
    """A file that we read, or anything that is or may have been a folder of them."""
    if os.sep + ".git" + os.sep in path:
        return False
    return path.lower().endswith(_ENDINGS) or not os.path.isfile(path)
