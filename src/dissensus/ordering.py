"""The natural sort order of period labels, shared by speeches and votes."""

import re
from itertools import pairwise

lazy from natsort import natsort_key

_ROMAN_NUMERAL = re.compile(r"\b(?=[IVXL])(XL|L?X{0,3})(IX|IV|V?I{0,3})\b")
_ROMAN_DIGITS = {"I": 1, "V": 5, "X": 10, "L": 50}


def get_natural_sort_key(label: str) -> tuple[object, str]:
    """Return a key that sorts `label` by the value of its numbers: `term9` before `term10`, `V` before `IX`."""
    return natsort_key(_ROMAN_NUMERAL.sub(_convert_roman_numeral, label).casefold()), label


def _convert_roman_numeral(match: re.Match[str]) -> str:
    values = [_ROMAN_DIGITS[letter] for letter in match[0]]
    total = sum(-value if value < next_value else value for value, next_value in pairwise([*values, 0]))
    return str(total) if values else ""
