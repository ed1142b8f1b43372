"""The choice of a moments estimator, and its result."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ccakit._utils.linalg import Array
from ccakit.data.moments.imputation import ImputationModel
from ccakit.data.moments.margins import MarginTransform

TAILS = ("student-t", "normal")
MARGINS = ("raw", "rank", "latent")


class MomentsModel(NamedTuple):
    """`tails` is one of TAILS, and `margins` one of MARGINS."""

    tails: str = "normal"
    margins: str = "raw"


EMPIRICAL = MomentsModel()


@dataclass(slots=True)
class Moments:
    """The moments of one view, or of both side by side, with d variables in all.

    Attributes
    ----------
    mean, variance : array of shape (d,)
    covariance : array of shape (d, d), or None for wide data
        After the confounds and the strata. Under Student-t tails it is the scale matrix.
    residual_df : int
        The rows that have every view, less the rank of the nuisance design. It bounds ranks.
    residuals : an array of shape (n, variables) for each view
        Unweighted, with the conditional mean in each missing cell. None stands for rows - mean.
    confound_slopes : array of shape (m, d), or None
    row_weights : array of shape (n,), or None for equal weights
        Their mean is 1.
    root_scale : array of shape (n,), or None for ones
        Multiplying the residuals' rows by it gives a root of `residual_df * covariance`, unless
        `has_row_root` is false.
    tail_df : float
    information_fraction : float
        The information about the cross-covariance, relative to complete continuous rows.
    imputation_models, margin_transforms : one for each view, or None
    has_converged : bool
    """

    mean: Array
    variance: Array
    covariance: Array | None
    residual_df: int
    residuals: tuple[Array, ...] | None = None
    confound_slopes: Array | None = None
    row_weights: Array | None = None
    root_scale: Array | None = None
    has_row_root: bool = True
    tail_df: float = np.inf
    information_fraction: float = 1.0
    imputation_models: tuple[ImputationModel, ...] | None = None
    margin_transforms: tuple[MarginTransform, ...] | None = None
    has_converged: bool = True

    @property
    def tail_factor(self) -> float:
        """The inverse derivative of the Student-t estimating equation, which is 1 for normal rows.

        It allows for the row weights' dependence on the scatter, and enters a sandwich twice.
        """
        return 1 + 2 / (self.tail_df + len(self.mean))

    def compute_effective_df(self, design_effect: float) -> float:
        """Return the degrees of freedom of a normal likelihood with the same information."""
        effect = design_effect * self.tail_factor**2
        return max(2.0, self.residual_df * self.information_fraction / max(effect, 1))


class WarmStart(NamedTuple):
    """The solution for similar rows, from which an iterative estimate starts."""

    covariance: Array | None
    row_weights: Array | None
    tail_df: float
