"""Errors whose text is meant for the person or model that asked: what happened, and what to do."""


class KlodmemError(Exception):
    """Shown as it is, without a traceback."""


class UsageError(KlodmemError):
    """A wrong argument."""


class NotFoundError(KlodmemError):
    """A well-formed ref or name that points at nothing."""


class SettingsError(KlodmemError):
    """A settings or rules file cannot be used. Defaults could show what the user excluded, so work stops."""


class StorageError(KlodmemError):
    """The index or the data folder cannot be read or written."""


class BusyError(StorageError):
    """Another process holds a lock for longer than we were willing to wait."""


class IndexLostError(StorageError):
    """The index was deleted or found damaged in mid-use. Starting again rebuilds it."""
