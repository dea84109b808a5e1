"""Tokenization rules. The kernel finds runs of word characters; each distinct run is then normalized once."""

import sys
import unicodedata
from collections.abc import Iterator
from functools import cache

import numpy as np
import polars as pl

from dissensus.text.scan_kernel import scan_texts

# Word characters only between letters: the zero-width non-joiner and joiner, and the Catalan middle dot.
_JOINERS = "\u200c\u200d\u00b7\u0387"
# Soft hyphen, directional marks, word joiner and byte order mark.
_INVISIBLE_CHARACTERS = "\u00ad\u061c\u200e\u200f\u2060\ufeff"
_BATCH_SIZE = 512
# The letters that only Turkish and related alphabets have, and the marks of their decomposed forms.
_TURKISH_MARKERS = "ıİğĞ\u0306\u0307"
_MIN_TURKISH_LETTER_SHARE = 0.02


def tokenize_texts(
    texts: pl.Series, paper: bool, detect_turkish: bool
) -> tuple[np.ndarray, np.ndarray, pl.Series]:
    """Split `texts` into lowercase words, including numbers and single letters.

    Args:
        texts: One string per row. Null is treated as empty.
        paper: Use scikit-learn's word characters, and skip Unicode normalization.
        detect_turkish: Lowercase `I` to a dotless i in Turkish and Azerbaijani texts.

    Returns:
        `tokens`, `offsets` and `words`, such that text i is `words[tokens[offsets[i]:offsets[i + 1]]]`. `words` has one
        entry per raw spelling, so it can contain duplicates.
    """
    texts = texts.fill_null("") if texts.has_nulls() else texts
    texts = _lowercase_context_sensitive_texts(texts) if paper else texts
    tokens, offsets, spellings = _scan_words(texts, paper)
    # The distinct spellings are far shorter than the texts, so other languages skip the detection.
    if detect_turkish and any(marker in spellings for marker in _TURKISH_MARKERS):
        rows, turkish_texts = _find_turkish_texts(texts)
        if len(rows):
            texts = texts.clone().scatter(rows, turkish_texts.str.replace_all("I", "ı", literal=True))
            tokens, offsets, spellings = _scan_words(texts, paper)
    return tokens, offsets, _normalize_spellings(spellings, paper)


def _scan_words(texts: pl.Series, paper: bool) -> tuple[np.ndarray, np.ndarray, str]:
    lengths = texts.str.len_bytes().to_numpy()
    return scan_texts(_iter_batches(texts), lengths, _build_word_character_mask(paper))


def _find_turkish_texts(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the indices of the Turkish `texts` that contain `I`, and those texts in NFC.

    The threshold is `_MIN_TURKISH_LETTER_SHARE`. The counted letters are about 7% of a Turkish text, and a much
    smaller share of another text that quotes a Turkish name.
    """
    text = pl.col("text")
    rows = (
        texts.to_frame("text")
        .with_row_index()
        .filter(text.str.contains(f"[{_TURKISH_MARKERS}]"))
        .with_columns(text.str.replace_all(f"[{_INVISIBLE_CHARACTERS}]", "").str.normalize("NFC"))
        .filter(text.str.contains("I", literal=True), text.str.contains("[ıİğĞ]"))
        .filter(text.str.count_matches("[ıİğĞşŞ]") >= _MIN_TURKISH_LETTER_SHARE * text.str.len_chars())
    )
    return rows["index"], rows["text"]


def is_term(words: pl.Series, paper: bool) -> np.ndarray:
    """Return a mask of the `words` that have at least two characters and no digit.

    Unless `paper` is set, a single letter of a caseless script also qualifies, because it is often a word.
    """
    has_min_length = words.str.len_chars() > 1
    if not paper:
        has_min_length |= words.str.contains(r"^[\p{Lo}--\p{Latin}]$")
    return (has_min_length & ~words.str.contains(_build_digit_pattern())).to_numpy()


@cache
def _build_digit_pattern() -> str:
    """Return a regular expression for Python's decimal digits, since polars can have an older Unicode version."""
    characters = np.arange(0x20000, dtype=np.uint32).view("U1")  # Digits are in planes 0 and 1.
    return f"[{''.join(characters[np.strings.isdecimal(characters)])}]"


@cache
def _build_word_character_mask(paper: bool) -> np.ndarray:
    mask = np.strings.isalnum(np.arange(sys.maxunicode + 1, dtype=np.uint32).view("U1"))
    if not paper:
        # Combining marks are in Unicode planes 0 and 1, and variation selectors in plane 14.
        candidates = [*np.flatnonzero(~mask[:0x20000]).tolist(), *range(0xE0100, 0xE01F0)]
        mask[[code for code in candidates if unicodedata.category(chr(code))[0] == "M"]] = True
        mask[[ord(character) for character in _JOINERS + _INVISIBLE_CHARACTERS]] = True
    return mask


def _lowercase_context_sensitive_texts(texts: pl.Series) -> pl.Series:
    """Lowercase the `texts` that contain `Σ` or `İ` before splitting, as scikit-learn does.

    The lowercase form of `Σ` can depend on the next word. That of `İ` has a combining mark, which ends the token.
    """
    rows = texts.str.contains("[Σİ]").arg_true()
    return texts.clone().scatter(rows, [text.lower() for text in texts.gather(rows)]) if len(rows) else texts


def _normalize_spellings(lines: str, paper: bool) -> pl.Series:
    if not paper:
        for character in _INVISIBLE_CHARACTERS:
            lines = lines.replace(character, "")
        # U+0130 lowercases to i plus a combining dot, which Turkish orthography omits.
        lines = unicodedata.normalize("NFC", lines).lower().replace("i\u0307", "i")
        lines = unicodedata.normalize("NFC", lines)
    words = pl.Series("term", [lines.lower()]).str.split("\n").explode().head(-1)
    if paper or lines.isascii():
        return words
    return words.str.replace(rf"^[\p{{M}}{_JOINERS}]+", "").str.strip_chars_end(_JOINERS)


def _iter_batches(texts: pl.Series) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the Arrow data and offset buffers of `texts`, in batches of `_BATCH_SIZE` texts.

    The contiguous copy of a batch fits in the CPU cache.
    """
    for start in range(0, len(texts), _BATCH_SIZE):
        array = texts.slice(start, _BATCH_SIZE).to_arrow(compat_level=pl.CompatLevel.oldest())
        _, offsets, data = array.buffers()
        rows = slice(array.offset, array.offset + len(array) + 1)
        yield _view_buffer(data or b"", np.uint8), _view_buffer(offsets, np.int64)[rows]


def _view_buffer(buffer: bytes, dtype: type[np.integer]) -> np.ndarray:
    """Return a read-only view of `buffer`. Numba would compile the kernel a second time for a writable array."""
    return np.frombuffer(memoryview(buffer).toreadonly(), dtype)
