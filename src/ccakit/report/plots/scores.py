"""The scatter plot of each pair's canonical scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ccakit._utils.linalg import Array
from ccakit._utils.plotting import GREY, PALETTE
from ccakit.data.arrays import align_rows
from ccakit.exceptions import InputError
from ccakit.report.formatting import format_number, select_digits, shorten_name
from ccakit.report.plots.layout import FONT_SIZE, create_pair_panels, set_title
from ccakit.report.plots.source import Source, resolve_source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_POINTS = 5000
MAX_VECTOR_POINTS = 300  # more are rasterised, to keep an SVG file small


def plot_scores(
    source: Source,
    X: ArrayLike | None = None,
    Y: ArrayLike | None = None,
    confounds: ArrayLike | None = None,
    pairs: Sequence[int] | None = None,
    *,
    groups: ArrayLike | None = None,
    view_names: Sequence[str] | None = None,
) -> "Figure":
    """Plot the scores of Y against those of X, with their correlation and least-squares line.

    Parameters
    ----------
    source : Analysis, fitted estimator or Bootstrap, or a list or dict of those
    X, Y, confounds : array or DataFrame, optional
        The rows to score. An analysis uses its own by default, centred within sites.
    pairs : sequence of int, optional
        Counted from 1. By default the significant pairs, up to three.
    groups : array or Series of shape (n,), optional
        Labels that colour the points. An analysis uses its groups, or else its sites.
    view_names : pair of str, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    resolved = resolve_source(source)
    if (X is None) != (Y is None):
        raise InputError("plot_scores needs both X and Y, or neither.")
    if X is not None:
        resolved = resolved.map_results(
            lambda result: replace(result, scores=result.fitted.transform(X, Y, confounds))
        )
    elif resolved.analysis is not None:
        sample = resolved.analysis.sample
        if groups is None:
            groups = resolved.get_row_labels()
        else:
            groups = align_rows(sample.ids.to_frame(), groups, "groups")
    resolved = resolved.filter(lambda result: result.scores, "data: plot_scores(fitted, X, Y)")
    labels = None
    if groups is not None:
        labels = pd.Series(groups if X is None else align_rows(X, groups, "groups"))
    colours, legend = _assign_colours(labels)
    x_name, y_name = (shorten_name(name, 20) for name in resolved.get_view_names(view_names))
    figure, panels = create_pair_panels(
        resolved,
        resolved.select_pairs(pairs),
        2.4,
        (f"{x_name} score", f"{y_name} score"),
        legend={label: {"color": c, "marker": "o", "linestyle": ""} for label, c in legend.items()},
        legend_title="" if labels is None else str(labels.name or ""),
    )
    for ax, series, j in panels:
        assert series.result.scores is not None
        u, v = (np.asarray(scores)[:, j] for scores in series.result.scores)
        paired_rows = np.flatnonzero(~np.isnan(u + v))
        rows = np.random.default_rng(0).permutation(paired_rows)[:MAX_POINTS]
        ax.scatter(
            u[rows],
            v[rows],
            s=float(np.clip(60 / len(rows) ** 0.45, 2.2, 5)) ** 2,
            c=series.colour if colours is None else colours[rows],
            alpha=0.75 if len(rows) < 200 else 0.5,
            linewidths=0,
            rasterized=len(rows) > MAX_VECTOR_POINTS,
        )
        u, v = u[paired_rows], v[paired_rows]
        ends = np.array([u.min(), u.max()])
        ax.plot(ends, np.polyval(np.polyfit(u, v, 1), ends), color="#222222", linewidth=1.2)
        r = np.corrcoef(u, v)[0, 1]
        label = f"{shorten_name(series.label, 16)}, pair {j + 1}"
        set_title(ax, f"{label}: r = {format_number(r, select_digits(r))}")
        if len(rows) < len(u):
            note = f"{len(rows):,} random rows"
            ax.text(1, 0.02, note, transform=ax.transAxes, ha="right", c=GREY, size=FONT_SIZE)
    return figure


def _assign_colours(groups: pd.Series | None) -> tuple[Array | None, dict[str, str]]:
    """Return each row's RGBA colour, and the legend's. The smallest groups share grey."""
    from matplotlib.colors import to_rgba_array

    if groups is None:
        return None, {}
    labels = groups.astype(str)
    sizes = labels.value_counts()
    largest = sorted(sizes.index[: len(PALETTE)])
    legend = dict(zip(largest, PALETTE, strict=False))
    if len(sizes) > len(PALETTE):
        legend[f"{len(sizes) - len(PALETTE)} more"] = "#BBBBBB"
    codes = pd.Index(largest).get_indexer(labels)
    return to_rgba_array([*PALETTE[: len(largest)], "#BBBBBB"])[codes], legend
