"""Character n-grams for scripts that do not separate words, in which a run of letters is a whole clause."""

from collections.abc import Sequence

import numpy as np
import polars as pl

# The four literal characters are Japanese letters that Unicode assigns to no script.
_SYLLABIC_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}ーｰﾞﾟ]"
_ALPHABETIC_SCRIPTS = (
    r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tai_Tham}\p{Tai_Le}\p{New_Tai_Lue}\p{Tai_Viet}"
    r"\p{Javanese}\p{Balinese}--\d]"
)
_UNSEGMENTED_SCRIPTS = f"[{_SYLLABIC_SCRIPTS}{_ALPHABETIC_SCRIPTS}]"
_SCRIPT_RUN = (
    rf"(?:{_SYLLABIC_SCRIPTS}\p{{M}}*)+|(?:{_ALPHABETIC_SCRIPTS}\p{{M}}*)+|[^{_UNSEGMENTED_SCRIPTS}]+"
)
_CHARACTER = r"\P{M}\p{M}*"
_BATCH_SIZE = 50_000


def expand_character_ngrams(
    tokens: np.ndarray, offsets: np.ndarray, words: pl.Series
) -> tuple[np.ndarray, np.ndarray, pl.Series]:
    """Replace each run of an unsegmented script with its overlapping character n-grams, in order.

    A character includes its combining marks. n is 2 for Chinese and Japanese, and 3 for alphabets such as Thai. A
    run shorter than n is not split, nor is the rest of a word, such as the digits in `2020年`.

    Args:
        tokens: Indices into `words`.
        offsets: The start of each text in `tokens`, and then the end of the last.
        words: Normalized words.

    Returns:
        The new `tokens`, `offsets` and `words`, or the arguments themselves if no word has such a script.
    """
    if not words.str.contains(_UNSEGMENTED_SCRIPTS).any():
        return tokens, offsets, words
    batches = words.alias("word").to_frame().with_row_index("word_index").iter_slices(_BATCH_SIZE)
    ngrams = pl.concat(map(_split_words, batches))
    ngram_counts = np.bincount(ngrams["word_index"].to_numpy(), minlength=len(words))
    word_starts = np.cumsum(ngram_counts) - ngram_counts
    token_starts = np.concatenate([[0], np.cumsum(ngram_counts[tokens])])
    expanded = np.repeat((word_starts[tokens] - token_starts[:-1]).astype(np.int32), ngram_counts[tokens])
    expanded += np.arange(len(expanded), dtype=np.int32)
    return expanded, token_starts[offsets], ngrams["term"]


def _split_words(words: pl.DataFrame) -> pl.DataFrame:
    """Return `word_index` and `term` for each n-gram, or other part, of each `word` in `words`."""
    run, character = pl.col("run"), pl.col("character")
    runs = words.select("word_index", run=pl.col("word").str.extract_all(_SCRIPT_RUN)).explode("run")
    is_unsegmented = run.str.contains(_UNSEGMENTED_SCRIPTS)
    characters = (
        runs.drop_nulls()
        .select(
            "word_index",
            run_index=pl.int_range(pl.len()),
            is_trigram=run.str.contains(_ALPHABETIC_SCRIPTS),
            character=pl.when(is_unsegmented)
            .then(run.str.extract_all(_CHARACTER))
            .otherwise(pl.concat_list(run)),
        )
        .explode("character")
        .drop_nulls()
    )
    second, third = (
        pl.when(pl.col("run_index").shift(-step) == pl.col("run_index")).then(character.shift(-step))
        for step in (1, 2)
    )
    is_complete = pl.when("is_trigram").then(third).otherwise(second).is_not_null()
    return characters.select(
        "word_index",
        term=pl.when(is_complete | pl.col("run_index").is_first_distinct()).then(
            pl.concat_str(character, second, pl.when("is_trigram").then(third), ignore_nulls=True)
        ),
    ).drop_nulls()


def remove_unsegmented_phrases(texts: pl.Series, phrases: Sequence[str]) -> pl.Series:
    """Return `texts` with a space for each occurrence of those `phrases` that are entirely in unsegmented scripts.

    Masking a phrase's n-grams would leave those that overlap its ends.
    """
    candidates = pl.Series(phrases, dtype=pl.String).str.normalize("NFC").str.replace_all(r"\s", "")
    patterns = candidates.filter(candidates.str.contains(rf"^{_UNSEGMENTED_SCRIPTS}+$")).to_list()
    if not patterns:
        return texts
    longest_first = sorted(patterns, key=len, reverse=True)
    return texts.str.normalize("NFC").str.replace_all("|".join(longest_first), " ")
