"""A length that is given as a share of the run, such as '20%'."""

import re
from typing import Annotated

from annotated_types import Predicate


def is_share(text: str) -> bool:
    """A share of the run in quotes, such as '20%'."""
    return bool(re.fullmatch(r"(\d+\.?\d*|\.\d+) ?%", text)) and float(text[:-1]) > 0


Share = Annotated[str, Predicate(is_share)]


def share_of(share: str, total: int) -> int:
    """The nearest whole number, and at least 1."""
    return max(round(float(share.removesuffix("%")) / 100 * total), 1)
