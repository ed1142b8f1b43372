"""The comparison of classical with robust CCA, which shows what outlying rows change."""

import warnings
from dataclasses import dataclass

import numpy as np

from ccakit._utils.linalg import Array, Indices, correlate_columns
from ccakit.analysis.scoring import compute_training_scores
from ccakit.data.views import Views
from ccakit.estimators.base import BaseCCA
from ccakit.estimators.classical import ClassicalCCA
from ccakit.estimators.robust import RobustCCA
from ccakit.exceptions import CcakitWarning, InputError

LOW_WEIGHT = 0.25  # of the mean weight: about twice the typical Mahalanobis distance
MAX_CORRELATION_DIFFERENCE = 0.05
MIN_SCORE_AGREEMENT = 0.9


@dataclass(frozen=True)
class OutlierCheck:
    """Robust beside classical CCA, for the k significant pairs or else the first.

    Attributes
    ----------
    row_weights : array of shape (n,)
        The weights of the robust fit, with a mean of 1.
    tail_df : float
    classical_correlations, robust_correlations : array of shape (k,)
    score_agreement : array of shape (k,)
        The multiple correlation of each classical pair's scores with the k robust pairs', in the
        view where it is lower. It is 1 if no pair is significant, as noise need not agree.
    """

    row_weights: Array
    tail_df: float
    classical_correlations: Array
    robust_correlations: Array
    score_agreement: Array

    @property
    def low_weight_rows(self) -> Indices:
        """The indices of the rows with a weight below LOW_WEIGHT, the lowest first."""
        return np.argsort(self.row_weights, kind="stable")[: (self.row_weights < LOW_WEIGHT).sum()]

    @property
    def disagreeing_pairs(self) -> Indices:
        """The indices of the pairs whose correlation or scores differ between the two fits."""
        difference = np.abs(self.classical_correlations - self.robust_correlations)
        return np.flatnonzero(
            (difference > MAX_CORRELATION_DIFFERENCE) | (self.score_agreement < MIN_SCORE_AGREEMENT)
        )

    @property
    def has_influential_rows(self) -> bool:
        """Whether some rows have a low weight, and the two fits disagree."""
        return bool(len(self.low_weight_rows) and len(self.disagreeing_pairs))


def check_outliers(views: Views, significant_count: int, margins: str) -> OutlierCheck | None:
    """Fit robust and classical CCA to `views`. Return None if they cannot be fitted."""
    pair_count = max(significant_count, 1)
    try:
        with warnings.catch_warnings(action="ignore", category=CcakitWarning):
            classical = ClassicalCCA(pair_count, margins=margins).fit_views(views)
            robust = RobustCCA(pair_count, margins=margins).fit_views(views)
    except InputError:
        return None
    return OutlierCheck(
        robust.row_weights_,
        robust.tail_df_,
        classical.correlations_,
        robust.correlations_,
        _compute_score_agreement(classical, robust, views) if significant_count else np.ones(1),
    )


def _compute_score_agreement(classical: BaseCCA, robust: RobustCCA, views: Views) -> Array:
    """Return `OutlierCheck.score_agreement`, which a rotation among close pairs does not lower."""
    rows = views.paired_rows
    root_weights = np.sqrt(robust.row_weights_[rows, None])
    agreements = []
    scores_by_fit = (compute_training_scores(fit, views) for fit in (classical, robust))
    for scores in zip(*scores_by_fit, strict=True):
        target, predictors = ((s[rows] - s[rows].mean(axis=0)) * root_weights for s in scores)
        predictions = predictors @ np.linalg.lstsq(predictors, target)[0]
        agreements.append(correlate_columns(target, predictions))
    return np.minimum(*agreements)
