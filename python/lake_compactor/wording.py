"""How numbers and names are written for people."""

from tqdm import tqdm


def size(number: int) -> str:
    return f"{number} B" if number < 1000 else tqdm.format_sizeof(number, "B")


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def printable(text: str) -> str:
    """A line break or an escape code in a table's name must not act on the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
