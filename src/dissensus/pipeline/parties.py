"""Match the party names in settings to the labels in the input, and recognize labels that are not parties."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

import polars as pl

from dissensus.errors import SettingsError
from dissensus.io.columns import format_list
from dissensus.io.filters import describe_mismatch
from dissensus.io.values import MISSING_VALUE_LABELS, fold_label

_NON_PARTY_PATTERN = re.compile(
    "|".join(
        (
            # English, with the abbreviations of Hansard, ParlSpeech, ParlaMint and the Congressional Record.
            r"i|ind|indep|independents?|independent (senators )?group|cross ?bench(ers?|es)?|cb|xb",
            r"(non|un|not) ?(affiliated|attached|aligned|partisan)|no (party|affiliation|group)|not available",
            r"unknown|others?|(mixed|other) group|bishops?|lords? spiritual|judges?|(lord |deputy )?speaker|spk",
            # Romance languages and Basque.
            r"independ[ae]nte?s?|independientes?|indipendent[ei]|independenti|neafiliati?|non inscrite?s?|ninsc",
            r"sans (etiquette|parti|groupe)|non iscritt[io]|no (adscrit|inscrit)[oa]?s?|nao inscrit[oa]s?",
            r"(grupo? |gruppo )?(parlamentario )?(mixto?|mist[oa])|gp? ?mixto?|sin partido|(talde )?mistoa",
            # Germanic and Finnic languages.
            r"(fraktions|partei)lose?r?|unabhangige?r?|ohne (klub|fraktion)(zugehorigkeit)?|onafhankelijke?",
            r"partijloos|fractieloos|uafhængige?|løsgængere?|ufg|uden for (folketings)?grupperne|uavhengige?|uavh",
            r"partilos|oberoende|(politisk )?vilde|utan flokka|ohaður|sitoutu(maton|mattomat)|parteitu|soltumatu",
            r"fraktsiooni mittekuuluv\w*( .*)?",
            # Slavic and Baltic languages, Hungarian, Greek, Turkish and Hebrew.
            r"nezavisn[iae]|nezavisl[iya]|nezaraz\w*|nezarad\w*|neovisn[ia]|nestranik|niezrzesz\w*|niezalezn[iya]",
            r"bezpartyjn[iya]|niez|nepovezan\w*( poslan\w*)?|samostaln[ia]( poslani\w*)?|neatkarig\w*",
            r"pie frakcijam nepiedero\w*( deputat\w*)?|nepriklausom(as|a|i)|misri (seimo nariu )?grupe",
            r"независим(и|ыи|ые)?|независни|самостални|нечленуващи( в пг)?|позафракціин\w*|беспартиин\w*|безпартіин\w*",
            r"fuggetlen(ek)?|ανεξαρτητ(οσ|οι|η)( βουλευτ\w*)?|bagımsız(lar)?|bagimsiz(lar)?|עצמאי",
            # Chinese, Japanese and Korean.
            r"無所属|无党派|無黨籍|無黨派|무소속",
        )
    )
)
"""Labels of members without a party, as `_normalize_for_matching` returns them."""


def is_party_label(label: str) -> bool:
    """Return whether `label` can name a party, unlike `crossbench`, `fraktionslos` or a missing-value marker."""
    if label.casefold() in (*MISSING_VALUE_LABELS, "-1", "?"):
        return False
    return not _NON_PARTY_PATTERN.fullmatch(_normalize_for_matching(label))


def _normalize_for_matching(label: str) -> str:
    """Return `label` case-folded, without accents, and with a space for each run of punctuation."""
    letters = (char for char in unicodedata.normalize("NFD", label) if not unicodedata.combining(char))
    return re.sub(r"[\W_]+", " ", unicodedata.normalize("NFC", "".join(letters)).casefold()).strip()


def get_party_keys(names: Iterable[str], aliases: Mapping[str, str]) -> dict[str, str]:
    """Map each of `names` to the `fold_label` key of the party that it counts as under `aliases`."""
    folded_aliases = {fold_label(alias): party for alias, party in aliases.items()}
    return {name: fold_label(folded_aliases.get(fold_label(name), name)) for name in names}


def list_party_labels(groups: pl.DataFrame, column: str = "party") -> list[str]:
    """Return the non-null labels in `column` of the speech `groups`, in descending order of `n_speeches`."""
    counts = groups.drop_nulls(column).group_by(column).agg(pl.col("n_speeches").sum())
    return counts.sort("n_speeches", column, descending=[True, False])[column].to_list()


def check_party_names(names: Iterable[str], labels: list[str], setting_name: str) -> None:
    """Raise SettingsError, with `setting_name` and the nearest labels, if one of `names` matches none of `labels`."""
    keys = set(map(fold_label, labels))
    descriptions = [
        describe_mismatch(name, labels) for name in dict.fromkeys(names) if fold_label(name) not in keys
    ]
    if descriptions:
        raise SettingsError(
            f"{setting_name}: no speech has the party {', '.join(descriptions[:5])}. "
            f"The labels with most speeches are {format_list(dict.fromkeys(labels), 12)}."
        )
