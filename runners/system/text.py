"""Text files, as any editor saves them, and as a spreadsheet opens them."""

import ftfy


def decode(data: bytes) -> str:
    """Valid UTF-8 is read as UTF-8. Raises `UnicodeError` for what is no text."""
    text = ftfy.guess_bytes(data)[0]
    if "\0" in text:
        raise UnicodeError("it holds NUL characters")
    return text.replace("\ufeff", "").rstrip("\x1a")


def inert(cell: str) -> str:
    """A cell of a CSV file that no spreadsheet runs as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
