"""The reader's questions, which are the sections of the report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Question:
    """A section of the report. It is omitted if the run has none of its findings and views."""

    name: str
    title: str
    """`{groups}` stands for `parties` or `groups`."""
    analysis: str
    """`speeches`, `votes` or `both`."""
    views: tuple[str, ...]
    """The names of its figures and listings. A view appears in the first section that lists it."""
    is_headline: bool = True
    """Whether the summary at the top repeats its first finding."""


QUESTIONS = (
    Question("change", "Has polarization in speech changed?", "speeches", ("polarization",)),
    Question("level", "Can the {groups} be told apart by their words?", "speeches", ("members", "speeches")),
    Question("office", "Is it party, or government against opposition?", "speeches", ("measures",)),
    Question(
        "chamber",
        "How divided is the whole chamber?",
        "speeches",
        ("chamber_polarization", "party_map", "pairs"),
    ),
    Question("topics", "Which topics divide?", "speeches", ("topic_polarization",)),
    Question("replacement", "Did members change, or were they replaced?", "speeches", ("turnover",)),
    Question(
        "words",
        "Which words and speeches mark each side?",
        "speeches",
        ("terms", "example_speeches"),
    ),
    Question(
        "checks",
        "What do other measures show?",
        "speeches",
        ("measures", "outside", "leave_out", "classifiers", "member_spread", "mean_variance"),
        is_headline=False,
    ),
    Question(
        "parties",
        "How far apart do the parties vote?",
        "votes",
        ("party_gap", "party_linked_gap", "party_cohesion"),
    ),
    Question(
        "dimensions", "What divides the voters?", "votes", ("salience", "effective_dimensions", "entropy")
    ),
    Question(
        "blocs",
        "Who votes together in a period, and on what?",
        "votes",
        ("period_map", "bloc_members", "period_salience", "example_roll_calls"),
    ),
    Question(
        "map",
        "How do the voters line up over all periods?",
        "votes",
        ("ideal_points", "dimension_ends", "ideal_point_density"),
    ),
    Question("movement", "Where does each voter stand, and who moved?", "votes", ("positions", "shifts")),
    Question(
        "fit",
        "How well does the model fit, and who rebelled?",
        "votes",
        ("vote_fit", "f1", "surprising_votes", "unexpected_votes"),
    ),
    Question(
        "agreement",
        "Do members speak as they vote?",
        "both",
        ("speech_vote_agreement", "speech_position"),
    ),
)
PROFILE_VIEWS = ("voter_path", "neighbours", "speaker_path", "voter_unexpected_votes")
"""The views of the selected person."""
