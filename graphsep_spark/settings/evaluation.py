"""Settings of cross-validation and label prediction."""

from dataclasses import dataclass
from typing import Any, Literal

from graphsep_spark.settings.option import define_option
from graphsep_spark.settings.reading import AttributeSettings

MAX_FOLD_COUNT = 100
CLASSIFIER_TITLES = {
    "linear_svm": "linear SVM",
    "rbf_svm": "RBF SVM",
    "random_forest": "random forest",
}


@dataclass(frozen=True, kw_only=True)
class FoldSettings:
    """The number of cross-validation folds."""

    folds: int = define_option(10, "cross-validation folds", ge=2, le=MAX_FOLD_COUNT)


@dataclass(frozen=True, kw_only=True)
class SplitSettings:
    """A user-defined split."""

    split: Any = define_option(None, "file of your own split (train, val, test) or fold numbers")


@dataclass(frozen=True, kw_only=True)
class FeatureSettings(AttributeSettings):
    """User-supplied node features."""

    features: Any = define_option(None, "file of your own node features; LEFT,RIGHT for two sides")


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """The model family of label and link prediction."""

    model: Literal["auto", "linear", "trees"] = define_option(
        "auto", "auto adds boosted trees to the linear model if cross-validation supports them"
    )


@dataclass(frozen=True, kw_only=True)
class EdgeTimeSettings:
    """The column of the edges' times."""

    time_column: str = define_option(
        "auto",
        "column of the edges' times, for --as-of or to test links on the future; auto takes one"
        " with a name such as time, date or year, and none ignores it",
    )


@dataclass(frozen=True, kw_only=True)
class AsOfSettings(EdgeTimeSettings):
    """A time after which edges and labels are hidden."""

    as_of: Any = define_option(
        None, "use only the edges and labels known at this time, and test on later labels"
    )


@dataclass(frozen=True, kw_only=True)
class PredictionSettings(ModelSettings, FeatureSettings, SplitSettings, FoldSettings):
    """Training and output limits of label prediction."""

    positive_label: str | int | None = define_option(
        None, "which of two classes the table scores ranks by (default: the rarer one)"
    )
    train_share: float | None = define_option(
        None, "share of the labelled nodes that each fold trains on (default: the rest)", gt=0, lt=1
    )
    max_terms: int | None = define_option(
        None,
        "most terms of multi-label data to score, largest first "
        "(default: 20 million over the labelled nodes, and at least 100)",
        ge=2,
    )
    train_nodes: int = define_option(
        100_000, "most nodes whose vectors train a model in a fold", ge=20
    )
    ranks: int | None = define_option(
        None, "labels to list for each node (default: 10, or more if nodes have more)", ge=1
    )


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings(PredictionSettings):
    """Adds the limits of the non-linear classifiers."""

    verdict_nodes: int = define_option(
        2500, "most training nodes of the RBF SVM and the forest", ge=20, le=20_000
    )
    verdict_terms: int = define_option(
        20, "most multi-label terms of the RBF SVM and the forest", ge=2
    )
    trees: int = define_option(100, "trees of the random forest", ge=1)
