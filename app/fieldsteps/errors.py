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


def did_you_mean(name: object, known: Iterable[object], otherwise: str = "") -> str:
    """A sentence that offers the known name most like a misspelt one, or else lists them."""
    from difflib import get_close_matches

    spellings = {str(other).casefold(): other for other in known}
    nearest = get_close_matches(str(name).casefold(), spellings, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {spellings[nearest[0]]}?"
    return otherwise or f"Use one of {listing(spellings.values(), 40)}."
