"""A word's text as tokens, such that numbers and unseen words share vectors with their like."""

import re
import unicodedata
from functools import lru_cache
from hashlib import blake2b

LEADING, TRAILING = 4, 3
SLOTS = LEADING + TRAILING  # the width of the content convolution
KINDS = ("<word>", "<number>", "<mark>", "<upper>", "<title>")
_TOKEN = re.compile(r"([^\W\d_]+)|(\d+)|(\S)")

Token = tuple[str, str, str]
"""Three names for a piece of text, from the exact to the general. The first that has a vector is used."""


@lru_cache(maxsize=100_000)
def tokenize(text: str) -> tuple[Token, ...]:
    """Capitals become a token of their own, and digits become zeros: "Age1.5" is <title> age 0 . 0."""
    tokens: list[Token] = []
    for letters, digits, mark in _TOKEN.findall(unicodedata.normalize("NFKC", text)):
        if letters:
            if not letters.islower():
                case = "<upper>" if letters.isupper() else "<title>"
                tokens.append((case, case, case))
            letters = letters.lower()
            tokens.append((letters, f"<-{letters[-2:]}>", "<word>"))
        elif digits:
            tokens.append(("0" * len(digits), "<number>", "<number>"))
        else:
            tokens.append((mark, f"<{unicodedata.category(mark)}>", "<mark>"))
    return tuple(tokens)


@lru_cache(maxsize=100_000)
def key_of(name: str) -> int:
    """A positive 63-bit hash. Weights hold these, and not the words of the training tables."""
    return int.from_bytes(blake2b(name.encode(errors="replace"), digest_size=8).digest()) >> 1 | 1


@lru_cache(maxsize=100_000)
def slot_keys(text: str) -> tuple[int, ...]:
    """`SLOTS` x 3 keys, flat: the first and the last tokens, with 0 for none."""
    keys = [tuple(map(key_of, token)) for token in tokenize(text)]
    blanks = [(0, 0, 0)] * SLOTS
    return tuple(key for slot in (keys + blanks)[:LEADING] + (blanks + keys)[-TRAILING:] for key in slot)
