"""The hashes by which records are known. Forget rules store them, so they must never change."""

from hashlib import blake2b


def key(*fields: str) -> int:
    """Hash some texts to a signed 64-bit number, which is the largest that SQLite holds."""
    data = "\0".join(fields).encode("utf-8", "surrogatepass")
    return int.from_bytes(blake2b(data, digest_size=8).digest(), "big", signed=True)


def prompt_key(session: str, text: str) -> int:
    """Return a key that a prompt shares with its copies in the queue and the log of prompts."""
    return key("prompt", session, " ".join(text[:10_000].split()))


def secret_key(value: str) -> int:
    """Return the hash by which a secret is known."""
    return key("secret", value)


def to_hex(value: int) -> str:
    """Write a key as 16 hexadecimal digits."""
    return value.to_bytes(8, "big", signed=True).hex()


def from_hex(text: str) -> int:
    """Read a key that `to_hex` wrote. Raise ValueError for any other text."""
    if len(text) != 16:
        raise ValueError(f"{text!r} is not 16 hexadecimal digits")
    return int.from_bytes(bytes.fromhex(text), "big", signed=True)
