"""The methods paragraphs of a run, which state each setting and approximation that an author must disclose."""

import polars as pl

from dissensus.report.data import RunData, list_measures
from dissensus.report.formatting import format_count, format_enumeration

REFERENCES = {
    "Bai and Perron 2003": "Bai, J. and Perron, P. (2003). Computation and analysis of multiple structural change "
    "models. Journal of Applied Econometrics 18(1), 1-22.",
    "Carpenter et al. 2017": "Carpenter, B. et al. (2017). Stan: a probabilistic programming language. Journal of "
    "Statistical Software 76(1), 1-32.",
    "Gentzkow, Shapiro and Taddy 2019": "Gentzkow, M., Shapiro, J. M. and Taddy, M. (2019). Measuring group "
    "differences in high-dimensional choices: method and application to congressional speech. Econometrica 87(4), "
    "1307-1340.",
    "Gotoubun_taiwan n.d.": "Gotoubun_taiwan (n.d.). UNGA voting patterns and their significance in international "
    "relations research. Qiita, https://qiita.com/Gotoubun_taiwan/items/ebb512bee224e4a5dc8f.",
    "Hoffman and Gelman 2014": "Hoffman, M. D. and Gelman, A. (2014). The No-U-Turn sampler: adaptively setting path "
    "lengths in Hamiltonian Monte Carlo. Journal of Machine Learning Research 15, 1593-1623.",
    "Kucukelbir et al. 2017": "Kucukelbir, A., Tran, D., Ranganath, R., Gelman, A. and Blei, D. M. (2017). Automatic "
    "differentiation variational inference. Journal of Machine Learning Research 18(14), 1-45.",
    "Peterson and Spirling (2018)": "Peterson, A. and Spirling, A. (2018). Classification accuracy as a substantive "
    "quantity of interest: measuring polarization in Westminster systems. Political Analysis 26(1), 120-128.",
    "Taddy 2015": "Taddy, M. (2015). Distributed multinomial regression. The Annals of Applied Statistics 9(3), "
    "1394-1414.",
}
"""Citation, as it appears in the paragraphs -> bibliography entry."""

type _Sentences = dict[str, object]
"""Sentence -> a value that is true if it applies to the run."""


def build_methods_paragraphs(data: RunData) -> list[str]:
    """Return the methods paragraphs for the settings, tables and diagnostics of `data`."""
    builders = {
        "speeches": (_describe_speech_data, _describe_speech_measures, _describe_speech_inference),
        "votes": (_describe_vote_model, _describe_vote_summaries),
    }
    paragraphs = []
    for analysis, manifest in data.run.manifests.items():
        paragraphs += [describe(data) for describe in builders[analysis]]
        paragraphs[-1][
            f"We used dissensus {manifest['versions']['dissensus']}, with seed {manifest['seed']}."
        ] = True
    paragraphs.append(_describe_join(data))
    texts = (
        " ".join(sentence for sentence, applies in sentences.items() if applies) for sentences in paragraphs
    )
    return list(filter(None, texts))


def list_references(paragraphs: list[str]) -> list[str]:
    """Return the bibliography entries of the citations in `paragraphs`, in alphabetical order."""
    return [reference for citation, reference in REFERENCES.items() if citation in " ".join(paragraphs)]


def describe_filter(conditions: dict[str, list[str] | str]) -> str:
    """Return the setting `filter` with `conditions` in words."""
    return " and ".join(
        f"{column} matches “{allowed}”" if isinstance(allowed, str) else f"{column} is {' or '.join(allowed)}"
        for column, allowed in conditions.items()
    )


def _describe_speech_data(data: RunData) -> _Sentences:
    metadata, settings, grouping = data.get_metadata("speeches"), data.get_settings("speeches"), data.grouping
    weights = (
        "scaled by their maxima, with an indicator for each debate title given"
        if settings["preset"]
        else "weighted by TF-IDF"
    )
    groups = f"{'members of ' if grouping.is_party else f'speakers whose {grouping.column} is one of '}"
    return {
        "Following Peterson and Spirling (2018), we measure polarization as the accuracy with which classifiers tell "
        f"{grouping.plural} apart by their speeches. We use {metadata['rows_used']:,} speeches by {groups}"
        f"{format_enumeration(metadata['parties'], 30)} in "
        f"{format_count(data.periods['speeches'].table.height, 'period')}, excluding those under "
        f"{settings['min_characters']} characters.": True,
        f"We keep only speeches whose {describe_filter(settings.get('filter', {}))}.": settings.get("filter"),
        f"We exclude speeches before {settings['since']}.": settings["since"],
        f"We exclude speeches after {settings['until']}.": settings["until"],
        f"We merge the labels {format_enumeration(list(settings['party_aliases']), 30)} into other "
        "parties.": settings["party_aliases"],
        f"We keep only the roles {format_enumeration(settings['roles'], 30)}.": settings["roles"],
        "Where roles are known, we exclude the role of "
        f"{format_enumeration(settings['exclude_roles'], 30)}.": settings["exclude_roles"],
        f"The vocabulary is fixed over all periods, and holds {data.run.count_rows('vocabulary'):,} "
        f"{'words and pairs of words' if settings['bigrams'] else 'words'} that occur in at least "
        f"{format_count(metadata['min_documents'], 'speech')}"
        f"{' of an earlier run' * bool(settings['vocabulary_from'])}. "
        f"Counts are {weights}. The vocabulary and the weights are computed once, and not within each fold.": True,
        f"A stop list removes {len(settings['stop_words'])} words and phrases.": settings["stop_words"],
    }


def _describe_speech_measures(data: RunData) -> _Sentences:
    metadata, settings, grouping = data.get_metadata("speeches"), data.get_settings("speeches"), data.grouping
    measures = list_measures(data.load_table("polarization"))
    size, document_tokens = metadata["training_size"], metadata.get("document_tokens")
    unit, is_standardized = "documents" if document_tokens else "speeches", "new_speaker_accuracy" in measures
    training = (
        f"up to {size:,} {unit} in every period"
        if isinstance(size, int)
        else f"all {unit} of the other folds"
    )
    custom = list(settings.get("classifiers", {}))
    classifiers = (
        f"the classifiers {format_enumeration(custom, 30)}"
        if custom
        else "four linear classifiers with balanced class weights, which stop before convergence"
    )
    return {
        f"Speech accuracy is the best mean accuracy of {classifiers}, under stratified {settings['folds']}-fold "
        "cross-validation. Choosing the best on the test folds biases it slightly upwards.": True,
        "These four run in a batched solver that approximates scikit-learn's estimators.": (
            settings.get("solver") == "batched" and not custom
        ),
        "Since that measure also rewards recognising individuals, and rises with the amount of speech, our main "
        "measure is new-speaker accuracy: the balanced accuracy of a logistic regression with a fixed penalty and "
        f"folds grouped by speaker, trained on {training}. Its level depends on that size, and it is solved to a "
        "tolerance.": is_standardized,
        f"A document is a random sample of {document_tokens} of one speaker's tokens. Both sides have equally many in "
        f"training, a speaker has at most {metadata.get('speaker_documents')}, and each speaker of a side has the same "
        "weight. Speakers with too few tokens for one document are not used. Results are means over random samples, "
        "so they vary with the seed.": document_tokens and is_standardized,
        f"New-speaker accuracy and all placebos hold {format_enumeration(grouping.within)} fixed, by working inside "
        "strata. The paper's measures and leave-out partisanship do not.": grouping.within,
        "Office-adjusted accuracy excludes ministers' speeches where they are known, and removes from each model one "
        "linear direction: the part of the party contrast that changes sign with the government, estimated without "
        "the speakers who are scored. Effects of office outside that direction remain, and the intervals "
        "take the direction as known.": ("office_adjusted_accuracy" in measures),
        "Transfer accuracy applies each period's model to the next period.": "transfer_accuracy" in measures,
        "We also report leave-out partisanship (Gentzkow, Shapiro and Taddy 2019), whose interval ignores a downward "
        "bias with few speakers.": "leave_out" in measures,
        f"The chamber's polarization is the mean over pairs of sizeable {grouping.plural}, weighted by the product of "
        "their numbers of speakers. Small ones train on less, which lowers it.": (
            data.load_table("chamber_polarization").height
        ),
        "The map is a two-dimensional classical scaling of the distances between mean documents, rotated to match "
        "over periods. It omits further dimensions, is not adjusted for office, "
        "and has jackknife intervals.": data.load_table("party_map").height,
        "Topics share one sampling design, which differs from that for all speeches.": data.load_table(
            "topic_polarization"
        ).height,
        "A speech belongs to each topic that has a keyword in its text or title. The keywords "
        "remain terms.": isinstance(settings.get("topics"), dict),
    }


def _describe_speech_inference(data: RunData) -> _Sentences:
    polarization, breaks = data.load_table("polarization"), data.load_table("breaks")
    return {
        "The 95% intervals are large-sample approximations that treat speakers, not speeches, as the sample, and the "
        "period's agenda as fixed.": polarization["n_speakers"].count(),
        f"Placebos average at least {data.get_settings('speeches')['shuffles']} shuffles of {data.grouping.plural} "
        "among speakers.": polarization["placebo"].count(),
        "Changes between periods have intervals paired on speakers. Over five periods or more, a trend or an event "
        "must also stand out from first-order autoregressive noise. Whether polarization rose or fell is decided by "
        "the linear trend alone or, with two periods, by their difference. P-values are not adjusted for multiple "
        "comparisons, and an event's difference does not identify its effect.": data.load_table(
            "changes"
        ).height,
        "Each change is split into that among continuing speakers and a remainder due to replacement, which "
        "includes changes in who speaks. Both are adjusted to add up to the change.": data.load_table(
            "turnover"
        ).height,
        "Breaks in the mean are dated by least squares, with their number chosen by BIC (Bai and Perron 2003). The "
        "intervals of their dates assume no serial correlation.": breaks.height,
        "We report those that are significant at 5% in a parametric bootstrap of a linear trend with autoregressive "
        "errors.": breaks.height and "p_value" in breaks,
        "Thin and unfinished periods are excluded from trends, breaks and averages.": polarization.select(
            (pl.col("thin") | ~pl.col("complete")).any()
        ).item(),
    }


def _describe_vote_model(data: RunData) -> _Sentences:
    diagnostics, settings = data.vote_diagnostics, data.get_settings("votes")
    is_variational, is_linked = settings["method"] == "advi", "drift" in diagnostics
    inference = (
        "mean-field automatic differentiation variational inference (Kucukelbir et al. 2017), which approximates the "
        "posterior"
        if is_variational
        else "the No-U-Turn sampler (Hoffman and Gelman 2014)"
    )
    ideal_point = (
        "Each voter's ideal point follows a random walk with Student-t steps, from a first point"
        if diagnostics.get("drift")
        else "Each voter has a fixed ideal point"
    )
    has_laplace_intervals = is_linked and is_variational and not settings["preset"]
    return {
        f"We model {diagnostics['n_votes']:,} votes by {diagnostics['n_voters']:,} voters on "
        f"{diagnostics['n_roll_calls']:,} roll calls with a nonparametric Bayesian ordered-logit item response model "
        "(Gotoubun_taiwan n.d.).": True,
        f"We keep only votes whose {describe_filter(settings.get('filter', {}))}.": settings.get("filter"),
        f"We treat {format_enumeration(list(settings['splits']), 30)} as new voters from given "
        "dates.": settings["splits"],
        f"{ideal_point} in up to {format_count(settings['dimensions'], 'dimension')}, drawn from a Dirichlet-process "
        f"mixture truncated at {format_count(settings['regimes'], 'component')}, and the salience of the dimensions "
        "changes from period to period. Votes are treated as independent given the parameters, abstention as lying "
        "between no and yes, and absences as missing at random.": True,
        "The priors are more informative than the source's, and each period has a scale of its own. The fit starts "
        "from a variational EM solution, so it explores one mode. That step selects the "
        f"{format_count(data.dimensions.height, 'dimension')} that we keep, and the intervals treat this number as "
        "known.": not settings["preset"],
        f"We fit it in Stan (Carpenter et al. 2017) by {inference}.": True,
        "The fit stopped by Stan's own rule, and had not converged.": not diagnostics["converged"],
        "Uncertainty comes from a Laplace approximation at the variational means, with Gauss-Newton "
        "curvature, which takes the priors' parameters as known.": has_laplace_intervals,
        "Uncertainty comes from the variational approximation.": is_variational and not has_laplace_intervals,
        "Intervals run from the 5th to the 95th percentile.": True,
        "They can be too narrow.": is_variational,
    }


def _describe_vote_summaries(data: RunData) -> _Sentences:
    diagnostics = data.vote_diagnostics
    is_linked, is_preset = "drift" in diagnostics, data.get_settings("votes")["preset"]
    return {
        "Salience is reported after rescaling ideal points and loadings to unit spread.": not is_preset,
        "A dimension's salience is set to zero in a period with the probability that an approximate Bayes factor "
        "gives.": is_linked and not is_preset,
        "Salience and entropy depend on the choice of axes.": True,
        "Positions are the first principal component of each period's fitted utilities. Each period's location and "
        "scale are matched robustly to those of its continuing voters, so a move that they all share is not seen. "
        "Blocs are found afterwards, in each period, by a normal mixture on the leading components, and membership "
        "probabilities treat that partition as known.": is_linked,
        "Shifts are selected by the Benjamini-Hochberg procedure at 5%.": data.load_table("shifts").height,
        "Classification, APRE, GMP and unexpected votes are computed in sample, at the posterior means.": (
            data.load_table("vote_fit").height
        ),
        f"We held out {diagnostics['n_held_out']:,} votes to test predictions.": diagnostics["n_held_out"],
        "The words of roll-call descriptions are related to loadings times salience by a distributed multinomial "
        "regression (Taddy 2015), at the posterior means.": data.run.count_rows("dimension_terms"),
    }


def _describe_join(data: RunData) -> _Sentences:
    return {
        "We join speakers to voters by identifier, on the periods of the speeches. A member's position is predicted "
        "from their words by a ridge regression on the period's other members, which treats "
        "the estimated positions as known. Its "
        "correlation with the position excludes members with few words or few votes. Within parties it holds the "
        "party and the numbers of words and votes fixed. Noise in both quantities lowers it.": data.load_table(
            "speech_vote_agreement"
        ).height
    }
