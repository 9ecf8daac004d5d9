"""The types in which `table.py` declares the commands, and in which a handler gets its options.

`klodmem --help` loads this module, so it imports nothing, not even `typing`.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TIME = "TIME"  # A flag with this kind of value may take several words, as in `--since last week`.


class Options:
    """The flags and operands of one command line, as attributes.

    A switch is a bool. A flag with a value is a string, or a list if it repeats, and None if it
    was not given. An operand goes by its name in lower case.
    """

    def __init__(self, **values: object) -> None:
        self.__dict__.update(values)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Flag:
    """A `--name` that a command accepts."""

    def __init__(
        self,
        name: str,
        help: str,
        value: str = "",
        *,
        repeats: bool = False,
        attribute: str = "",
    ) -> None:
        self.name = name
        self.help = help
        self.value = value  # What the help calls its value. A switch has none.
        self.repeats = repeats
        self.attribute = attribute or name.replace("-", "_")  # Its name in `Options`.

    @property
    def usage(self) -> str:
        """Return the flag as it is typed, such as `--limit N`."""
        return f"--{self.name} {self.value}".rstrip()


JSON = Flag("json", "print JSON")


class Command:
    """A command of `klodmem`.

    `handler` and `more_flags` each name a function of this package as "module:function", so that
    declaring a command loads none of its code. The handler takes `Options` and returns the exit
    status. `more_flags` returns flags that come from another table.

    `operands` is written as in a usage line: `NAME` is one word, `[NAME]` one or none, `NAME...`
    one or more, and `[NAME...]` any number. `actions` explains the values of an operand `ACTION`.
    With `passes_on`, the words after `--` are for another program, as `options.passed_on`.
    """

    def __init__(
        self,
        name: str,
        handler: str,
        summary: str,
        *,
        operands: str = "",
        actions: dict[str, str] | None = None,
        flags: tuple[Flag, ...] = (JSON,),
        more_flags: str = "",
        example: str = "",
        is_everyday: bool = False,
        passes_on: bool = False,
    ) -> None:
        self.name = name
        self.handler = handler
        self.summary = summary
        self.operands = operands
        self.actions = actions or {}
        self.flags = flags
        self.more_flags = more_flags
        self.example = example
        self.is_everyday = is_everyday
        self.passes_on = passes_on

    @property
    def usage(self) -> str:
        """Return the command as it is typed, such as `klodmem show REF`."""
        return f"klodmem {self.name} {self.operands}".rstrip()
