"""The one error that users are expected to meet, and words for its messages."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input or settings. The message says what is wrong, where, and what to do."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Write a number with its noun: ``1 fix``, ``1,200 fixes``."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
