"""The settings and rules in force, read again whenever their files change."""

from functools import cached_property

from klodmem._config import Places, Settings, load_settings
from klodmem._files import stamp
from klodmem._store.rules import Rules, load_rules
from klodmem._text.keys import key


class Policy:
    def __init__(self, places: Places, settings: Settings, rules: Rules) -> None:
        self.places, self.settings, self.rules = places, settings, rules

    @cached_property
    def mark(self) -> str:
        """Stands for all that decides what may be shown. The index notes the last one that it obeyed."""
        roots = (self.places.claude, self.places.projects, self.places.data, self.places.plans, self.places.prompt_log)
        chosen = repr((self.settings.notes, self.settings.extra_roots))
        return str(key(*roots, chosen, *sorted(self.rules.marks)))


class PolicyFiles:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._loaded: tuple[object, Policy] | None = None

    def current(self) -> Policy:
        """The same object for as long as nothing has changed."""
        places = self._places
        stamps = stamp(places.settings), stamp(places.rules)
        loaded = self._loaded
        if loaded is None or loaded[0] != stamps:
            loaded = stamps, Policy(places, load_settings(places.settings), load_rules(places.rules))
            self._loaded = loaded
        return loaded[1]
