"""The hashes by which records are known. Forget rules store them, so they must never change."""

from hashlib import blake2b


def key(*fields: str) -> int:
    """The first 8 bytes of BLAKE2b over the NUL-joined fields, as the signed integer that SQLite holds."""
    data = "\0".join(fields).encode("utf-8", "surrogatepass")
    return int.from_bytes(blake2b(data, digest_size=8).digest(), "big", signed=True)


def prompt_key(session: str, text: str) -> int:
    """Shared by a prompt and its copies that have no uuid: in history.jsonl, and in the client's queue."""
    return key("prompt", session, " ".join(text[:10_000].split()))


def to_hex(value: int) -> str:
    return value.to_bytes(8, "big", signed=True).hex()


def from_hex(text: str) -> int:
    if len(text) != 16:
        raise ValueError(f"{text!r} is not 16 hexadecimal digits")
    return int.from_bytes(bytes.fromhex(text), "big", signed=True)


def secret_key(value: str) -> int:
    return key("secret", value)
