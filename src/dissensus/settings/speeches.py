"""Settings of the speech analysis."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator
lazy from joblib import hash as compute_hash
lazy from joblib import wrap_non_picklable_objects
lazy from sklearn.base import is_classifier

from dissensus.settings.base import Location, OneOrMore, RowFilter, SettingsModel, normalize_key
from dissensus.settings.readers import SpeechReaderSettings


class TokenizerSettings(SettingsModel):
    """Settings that convert text into terms."""

    stop_words: Annotated[list[str], OneOrMore] = []
    """Words and phrases to exclude, such as `my hon. Friend`. Matching ignores case and punctuation."""
    bigrams: bool = False
    """Count pairs of adjacent words as well as words."""
    character_ngrams: bool = True
    """Read scripts without spaces, such as Chinese and Thai, as character n-grams. Set false for segmented text."""


class MeasureSettings(SettingsModel):
    """Settings of the measures that are computed for each period."""

    preset: Literal["peterson-spirling"] | None = None
    """`peterson-spirling`: the paper's tokens, weights and measures only, with no placebo."""
    folds: int = Field(10, ge=2, le=100)
    """The number of cross-validation folds."""
    solver: Literal["batched", "scikit-learn"] = "batched"
    """The implementation of the paper's four classifiers. `batched` fits all folds at once, several times faster."""
    classifiers: dict[str, Any] = {}
    """In Python only: a name -> a scikit-learn classifier. These replace the paper's four in `speech_accuracy`."""
    boosted: bool = False
    """Also fit the paper's gradient-boosted classifier, which is slow."""
    shuffles: int = Field(5, ge=5, le=100)
    """The number of permutations of parties among speakers that a placebo averages; doubled if standardized."""
    top_terms: int = Field(50, ge=1)
    """The number of terms in the table `terms` for each party and period."""

    @field_validator("classifiers")
    @classmethod
    def _validate_classifiers(cls, classifiers: dict[str, Any]) -> dict[str, Any]:
        for name, estimator in classifiers.items():
            is_estimator = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
            if not is_estimator or not is_classifier(estimator):
                raise ValueError(
                    f"{name} must be an instance of a scikit-learn classifier, such as LinearSVC()"
                )
            if name == "boosted_trees":
                raise ValueError("the name boosted_trees is reserved for the classifier of speeches.boosted")
        return classifiers

    @field_serializer("classifiers", when_used="json")
    def _describe_classifiers(self, classifiers: dict[str, Any]) -> dict[str, str]:
        """Describe each estimator for manifests and cache keys. The hash covers what `repr` abbreviates."""
        return {
            name: f"{' '.join(repr(estimator).split())} {compute_hash(wrap_non_picklable_objects(estimator))}"
            for name, estimator in classifiers.items()
        }


class OutsideSettings(SettingsModel):
    """Settings of an external time series to correlate with polarization."""

    path: Location | None = None
    """A Manifesto Project export, or any table of dates (or years) and values."""
    date_column: str | None = None
    """The column of dates or years, if its name is not recognized."""
    value_column: str | None = None
    """The column of values. By default `rile` in a Manifesto Project export, and else the only other column."""
    country: str | None = None
    """The country to select in a Manifesto Project export, by name or code, if the party names are ambiguous."""
    parties: dict[str, str] = {}
    """Your party -> its name, abbreviation or code in a Manifesto Project export, such as `{labour = "51320"}`."""
    encoding: str = "utf-8"
    """The file's encoding, such as `cp1252`."""
    sheet: str | None = None
    """The workbook sheet to read, if several contain a table."""
    date_format: str | None = None
    """The date format, such as `%d/%m/%Y`. Required if the order of day and month is ambiguous."""


class SpeechSettings(MeasureSettings, TokenizerSettings, SpeechReaderSettings):
    """The `speeches` table: settings to read, filter, tokenize and measure speeches."""

    parties: Annotated[list[str], OneOrMore] = []
    """Two or more parties, case-insensitive; every pair is measured. By default, the two with most speeches."""
    party_aliases: dict[str, str] = {}
    """A label in the input -> the party that it counts as, such as `{"PSC-PSOE" = "PSOE"}`."""
    group: str = Field("party", min_length=1)
    """The column whose values are compared, such as `sex`. They fill `party_a` and `party_b`."""
    within: Annotated[list[str], OneOrMore] = []
    """Columns to hold fixed, such as `party`. Sampling, scoring and the placebo work inside their strata."""
    topics: str | dict[str, list[str]] | None = None
    """A column of topics, or a label -> keywords in the text or debate title, such as `{schools = ["teach*"]}`."""
    filter: RowFilter = {}
    """A column -> a list of allowed values, or a regular expression, such as `{sex = ["F"], debate = "school"}`."""
    governments: Location | None = None
    """A table of `party`, `from` and `to`: who governed when. By default the UK calendar, or ParlaMint's relations."""
    period: Literal["session", "year", "month", "all"] | None = None
    """The time unit of the series. By default the session if known, and otherwise the year. `all` is one period."""
    calendar: Location | None = None
    """A table of custom periods, with columns `period`, `start` and `end`. It replaces `period`."""
    since: date | None = None
    """The first date to include."""
    until: date | None = None
    """The last date to include."""
    roles: Annotated[list[str], OneOrMore] = []
    """Include only speeches made in these roles, such as `regular`."""
    exclude_roles: Annotated[list[str], OneOrMore] = ["chair"]
    """Exclude speeches made in these roles. Add `minister` to exclude ministers' speeches."""
    min_characters: int = Field(40, ge=0)
    """The minimum speech length, in characters. Shorter speeches are excluded."""
    min_documents: int | None = Field(None, ge=1)
    """A term's minimum document frequency. By default 200 at 3.57 million speeches, scaled down to at least 5."""
    training_size: int | Literal["all"] | None = None
    """The number of training documents per period, or `all`. By default, the most that every full period allows."""
    document_tokens: int | None = Field(None, ge=1, le=100_000)
    """The tokens in each document of the standardized measures. By default from the data, and at most 200."""
    events: dict[str, date] = {}
    """A label -> the date of an event, such as `{referendum = 2016-06-23}`. `changes` tests before against after."""
    vocabulary_from: str | None = None
    """The id of a run whose vocabulary, weights and sampling design to reuse. `pinned` pins them on first use."""
    outside: OutsideSettings = OutsideSettings()

    @property
    def compares_parties(self) -> bool:
        """Whether `group` is the party."""
        return normalize_key(self.group) == "party"

    @property
    def columns_by_setting(self) -> dict[str, list[str]]:
        """The columns that each of `group`, `within`, `filter` and `topics` names."""
        topics = [self.topics] if isinstance(self.topics, str) else []
        return {"group": [self.group], "within": self.within, "filter": list(self.filter), "topics": topics}

    @property
    def column_names(self) -> list[str]:
        """All columns in `columns_by_setting`."""
        return [*names for names in self.columns_by_setting.values()]

    @field_validator("training_size", mode="before")
    @classmethod
    def _validate_training_size(cls, size: Any) -> Any:
        if size not in (None, "all") and not (str(size).isdecimal() and int(size) >= 10):
            raise ValueError('expected an integer of at least 10, or "all"')
        return size

    @field_validator("topics", mode="before")
    @classmethod
    def _validate_topics(cls, topics: Any) -> Any:
        if not isinstance(topics, dict | str | None):
            raise ValueError('expected a column, or a table such as {schools = ["school", "teach*"]}')
        if not isinstance(topics, dict):
            return topics or None
        topics = {label: [words] if isinstance(words, str) else words for label, words in topics.items()}
        for label, words in topics.items():
            if not (
                isinstance(words, list | tuple) and words and all(str(word).strip("* ") for word in words)
            ):
                raise ValueError(f"{label} requires a list of keywords, none of them empty")
        return topics or None

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if len({party.strip().casefold() for party in self.parties}) == 1:
            raise ValueError('parties requires two or more values, such as ["labour", "conservative"]')
        if normalize_key(self.group) in map(normalize_key, self.within):
            raise ValueError(f"within cannot hold {self.group} fixed, because group compares its values")
        if self.preset and (self.within or self.topics):
            raise ValueError("within and topics need the standardized measures, which preset omits")
        if self.calendar and self.period:
            raise ValueError("set either period or calendar, not both")
        if self.since and self.until and self.since > self.until:
            raise ValueError(f"since ({self.since}) is after until ({self.until})")
        return self
