import re
import sys
import unicodedata
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from dissensus.settings.speeches import TokenizerSettings
from dissensus.text import TermCounts, count_terms

EDGE_CASE_CHARACTERS = "aAbZ_1 .'-\n\0ΣσςΟİıßẞǅéÉe\u0301\u0323\u00ad\u200c\u00b7\u0387कि्٣²中𐐀🙂≠"
TEXT_LISTS = st.lists(
    st.text(st.sampled_from(EDGE_CASE_CHARACTERS) | st.characters(codec="utf-8"), max_size=90), max_size=6
)


def get_row_entries(counts):
    """Return the (term, count) pairs of each row of `counts`, in stored order."""
    matrix, terms = counts.matrix, counts.terms.to_list()
    assert matrix.indices.dtype == matrix.indptr.dtype == np.int32
    assert len(set(terms)) == len(terms) == len(set(matrix.indices)) == matrix.shape[1]
    pairs = [(terms[index], count) for index, count in zip(matrix.indices, matrix.data, strict=True)]
    return [pairs[start:end] for start, end in zip(matrix.indptr, matrix.indptr[1:], strict=False)]


def count_texts(texts, paper=False, **settings):
    counts = count_terms(pl.Series(texts, dtype=pl.String), TokenizerSettings(**settings), paper)
    return [dict(row) for row in get_row_entries(counts)]


def count_with_scikit_learn(texts, **options):
    analyze = CountVectorizer(**options).build_analyzer()
    return [Counter(term for term in analyze(text) if not re.search(r"\d", term)) for text in texts]


@given(TEXT_LISTS)
def test_paper_tokens_match_scikit_learn(texts):
    assert count_texts(texts, paper=True) == count_with_scikit_learn(texts)


def test_paper_tokens_match_scikit_learn_for_every_code_point():
    characters = [chr(code) for code in range(sys.maxunicode + 1)]
    characters = [c for c in characters if unicodedata.category(c) not in ("Cs", "Cn", "Co")]
    texts = [
        " ".join(f"a{c}b" for c in characters[start : start + 50]) for start in range(0, len(characters), 50)
    ]
    assert count_texts(texts, paper=True) == count_with_scikit_learn(texts)


def test_paper_tokens_lowercase_sigma_and_dotted_i_in_context():
    texts = ["ΟΔΟΣ ΟΔΟΣ.ΑΒ ΟΔΟΣ'Α Α.Σ_", "İSTANBUL DİYARBAKIR"]
    assert count_texts(texts, paper=True) == count_with_scikit_learn(texts)


def test_count_terms_distinguishes_long_words_with_common_prefix():
    words = ["x" * length + end for length in range(2, 70) for end in ("", "a", "b")]
    assert count_texts([" ".join(words * 2)]) == [dict.fromkeys(words, 2)]


def test_count_terms_resizes_hash_table():
    letters = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (400, 400, 4))
    texts = [" ".join(map("".join, text)) for text in letters]
    assert count_texts(texts) == count_with_scikit_learn(texts)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("किसानों की समस्याएँ हिन्दी में, न कि अंग्रेज़ी में।", "किसानों की समस्याएँ हिन्दी में न कि अंग्रेज़ी"),
        ("Κύριε Πρόεδρε, Ο ΝΟΜΟΣ· της Βουλής;", "κύριε πρόεδρε νομος της βουλής"),
        ("¿Señorías, la EDUCACIÓN y el pingüino? 1.º", "señorías la educación el pingüino"),
        ("ما می\u200cخواهیم\u200c", "ما می\u200cخواهیم"),
        ("Bundes\u00adregie\u00adrung \ufeffheute", "bundesregierung heute"),
        ("İstanbul istanbul", "istanbul"),
        ("el col·legi · nou", "el col·legi nou"),
        ("我 支持 这 项 法案", "我 支持 这 项 法案"),
        ("我支持，法案2020年GDP增长", "我支 支持 法案 年 gdp 增长"),
        ("エネルギーが必要", "エネ ネル ルギ ギー ーが が必 必要"),
        ("ภาษีที่ดิน ไป ๒๕", "ภาษี าษีที่ ษีที่ดิ ที่ดิน ไป"),
        ("IŞIK Irak'ta İzmir SINIRI ve SİNİRİ", "ışık ırak ta izmir sınırı ve siniri"),
        ("It is IN" + " the" * 40 + " Kılıç", "it is in the kılıç"),
        ("Insă şi Institut aşa", "insă şi institut aşa"),
        ("I paid £20 in 2010s' co-op", "paid in co op"),
    ],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_count_terms_preserves_words_in_each_script(text, terms, form):
    assert (
        list(count_texts([unicodedata.normalize(form, text)])[0])
        == unicodedata.normalize("NFC", terms).split()
    )


@given(TEXT_LISTS)
def test_count_terms_ignores_normalization_form_and_soft_hyphens(texts):
    expected = count_texts(texts)
    for form in ("NFC", "NFD"):
        assert count_texts([unicodedata.normalize(form, text) for text in texts]) == expected
    assert count_texts(["\u00ad".join(text) for text in texts]) == expected


@given(TEXT_LISTS, st.booleans(), st.booleans())
def test_count_terms_processes_rows_independently(texts, paper, bigrams):
    settings = TokenizerSettings(bigrams=bigrams, stop_words=["ab", "a b"] if bigrams else [])
    column = pl.Series(texts, dtype=pl.String)
    expected = [
        get_row_entries(count_terms(column.slice(row, 1), settings, paper))[0] for row in range(len(texts))
    ]
    assert get_row_entries(count_terms(column, settings, paper)) == expected


@pytest.mark.parametrize("settings", [{}, {"bigrams": True, "stop_words": ["the", "…"]}])
def test_count_terms_returns_empty_rows_for_null_and_empty_texts(settings):
    assert count_texts([None, "", "word", "?"], **settings) == [{}, {}, {"word": 1}, {}]
    assert count_texts([None], **settings) == [{}]
    assert count_texts([], **settings) == []


@given(
    st.lists(st.lists(st.sampled_from(["the", "The", "tax", "a", "cut,", "of"])).map(" ".join), max_size=5)
)
def test_stop_words_and_bigrams_match_scikit_learn(texts):
    expected = count_with_scikit_learn(texts, stop_words=["the", "unused"], ngram_range=(1, 2))
    assert count_texts(texts, stop_words=["THE", "unused"], bigrams=True) == expected


def test_stop_words_apply_inside_unsegmented_text_and_in_turkish_case():
    counts = count_texts(
        ["谢谢主席先生我的法案", "Irak sınırı"], stop_words=["主席", "主席 先生", "的", "Irak"]
    )
    assert counts == [{"谢谢": 1, "我": 1, "法案": 1}, {"sınırı": 1}]


@given(st.lists(st.text("法案税 ", max_size=12), max_size=4))
def test_chinese_terms_are_overlapping_character_bigrams(texts):
    expected = [
        Counter(run[start : start + 2] for run in text.split() for start in range(max(len(run) - 1, 1)))
        for text in texts
    ]
    assert count_texts(texts) == expected


def test_segmented_text_and_version_1_keep_whole_words():
    assert count_texts(["委员会 支持"], character_ngrams=False) == [{"委员会": 1, "支持": 1}]
    counts = count_terms(pl.Series(["委员会 Işık"]), TokenizerSettings(), version=1)
    assert counts.terms.to_list() == ["委员会", "işık"]


def test_stop_phrase_requires_complete_match():
    stop_words = ["my hon. Friend", "friend the member", "clause 4", "my word"]
    texts = ["My hon Friend the Member is my friend", "clause 4, clause 5, my hon", "friend"]
    assert count_texts(texts, stop_words=stop_words) == [
        {"is": 1, "my": 1, "friend": 1},
        {"clause": 1, "my": 1, "hon": 1},
        {"friend": 1},
    ]


@given(TEXT_LISTS)
def test_term_counts_round_trip_through_arrays(texts):
    counts = count_terms(pl.Series([*texts, "many " * 300]), TokenizerSettings())
    assert not any(array.dtype.hasobject for array in counts.to_arrays().values())
    assert get_row_entries(TermCounts.from_arrays(counts.to_arrays())) == get_row_entries(counts)
