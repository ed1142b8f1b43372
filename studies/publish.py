"""A study's small summary table and its figures, laid out as in the paper."""

import numpy as np
import pandas as pd
from PIL import Image

from ccakit._utils.atomic_files import write_atomically
from ccakit._utils.plotting import GREY, PALETTE, create_figure, save_figure
from ccakit.metrics import compute_weight_difference
from ccakit.sweep.figure_labels import (
    add_legend,
    assign_colours,
    format_interval_label,
    get_metric_title,
)
from ccakit.sweep.figures import get_limits, plot_metrics

ERRORS = ["weight_error", "score_error", "loading_error"]
COVERAGE = "correlation_coverage"
ACCURACY = "power.*|observed_correlation|correlation_rmse|.*_error"
WIDE = "observed_correlation|weight_error|(y_)?weight_stability|(relative_)?pc1_similarity"
COVERAGES = f"{COVERAGE}.*|weight_coverage"
PUBLISHED_METRICS = {
    **{f"figure{number}": f"{ACCURACY}|{COVERAGES}" for number in range(2, 6)},
    **{f"figure{number}": f"{WIDE}|{COVERAGES}" for number in (6, "6c", 7, 8, 9, 10)},
    "figure1": f"{ACCURACY}|{COVERAGES}|(correlation|weight)_interval_width.*|loading_coverage",
    "pooled": "power.*",
    "size": "size.*|power",
    "estimators": f"{ACCURACY}|out_of_sample_correlation|weight_stability|pc1_similarity",
    "likelihood": f"observed.*|correlation_(rmse|interval_width)|weight_error|{COVERAGES}",
    "robustness": f"power.*|correlation_(rmse|interval_width.*)|weight_error|{COVERAGES}",
    "robustness-size": "size.*",
}
KEY_COLUMNS = ["method", "p", "q", "n", "correlations", "generator", "pair", "metric"]
ERROR_COLUMNS = ["mc_se", "ci_low", "ci_high", "datasets", "models"]
INTERVALS_LABEL = "classical intervals"  # classical CCA on the fewer datasets that are resampled
DPI = 100


def publish_study(name, summary, contrasts, runs, store, directory):
    is_resampled = summary["method"] == INTERVALS_LABEL
    summary = summary[~is_resampled | summary["metric"].str.contains("coverage|width")]
    summary = summary.replace({"method": {INTERVALS_LABEL: "classical"}})
    columns = ["value", *ERROR_COLUMNS, "failed", "unconverged", "null"]
    columns += ["band_low", "band_high"] if name in ("figure1", "figure10") else []
    write_published_rows(name, summary, columns, directory / "summary.csv")
    if contrasts is not None:
        columns = ["reference", "difference", *ERROR_COLUMNS]
        write_published_rows(name, contrasts, columns, directory / "contrasts.csv")
    for stem, figure in iterate_study_figures(name, summary, contrasts, runs, store):
        save_small_png(figure, directory / f"{stem}.png")


def write_published_rows(name, table, columns, path):
    """Write the metrics that a study is about. The rest stay in runs/."""
    rows = table[table["metric"].str.fullmatch(f"{PUBLISHED_METRICS[name]}|skipped|failed")]
    with write_atomically(path) as temporary_path:
        options = {"index": False, "float_format": "%.4g", "lineterminator": "\n"}
        rows[KEY_COLUMNS + columns].to_csv(temporary_path, **options)


def save_small_png(figure, path, dpi=DPI):
    """Save a PNG of at most 256 colours, which is a third of the size."""
    save_figure(figure, path, dpi)
    with Image.open(path) as image:
        options = {"dither": Image.Dither.NONE, "method": Image.Quantize.FASTOCTREE}
        quantised = image.convert("RGB").quantize(**options)
    quantised.save(path, optimize=True)


def iterate_study_figures(name, rows, contrasts, runs, store):
    title = name.replace("figure", "Figure ").capitalize()
    if name in ("figure1", "figure2"):
        metrics = ["power", "power_paper", "observed_correlation", *ERRORS]
        yield name, plot_metrics(rows, metrics, title=title)
        yield from iterate_coverage_figures(rows, "coverage", title)
    elif name in ("figure3", "figure4", "figure5"):
        yield from iterate_dimension_figures(name, rows, title)
    elif name.startswith("figure"):
        yield from iterate_wide_figures(name, rows, runs, store, title)
    elif name == "pooled":
        yield name, plot_metrics(rows, ["power", "power_paper"], title="Pooled and own nulls")
    elif name == "estimators":
        metrics = [
            "power_paper",
            "observed_correlation",
            "out_of_sample_correlation",
            "weight_error",
        ]
        figure = plot_metrics(rows, [*metrics, "weight_stability"], title=title)
        figure.set_figwidth(9)
        yield name, figure
    elif name == "likelihood" and contrasts is not None:
        metrics = ["observed_correlation", COVERAGE, "correlation_interval_width", "weight_error"]
        title = "The default likelihood minus the normal one"
        yield name, plot_metrics(contrasts, metrics, colour="shape", title=title)
    elif name == "robustness":
        yield name, plot_robustness(rows, {"power": None, "correlation_rmse": None, COVERAGE: 0.95})
    elif name == "robustness-size":
        yield name, plot_robustness(rows, {"size": 0.05})


def iterate_coverage_figures(rows, stem, title):
    """Yield a figure in which each kind of interval is a method, if there are any intervals."""
    rows = rows[rows["metric"].str.contains("coverage")]
    if len(rows):
        parts = rows["metric"].str.extract(r"(.*coverage)(.*)")
        labels = map(format_interval_label, rows["method"], parts[1], rows["bootstrap"] > 0)
        rows = rows.assign(method=list(labels), metric=parts[0])
        title += ", 95% intervals"
        yield stem, plot_metrics(rows, [COVERAGE], title=title)


def iterate_dimension_figures(name, rows, title):
    triplets = {"low": "0.25", "mid": "0.55", "high": "0.8"}
    parts = {key: rows[rows["correlations"].str.startswith(r)] for key, r in triplets.items()}
    if name == "figure3":
        parts = {"left": rows[rows["p"] == rows["q"]], "right": rows[rows["p"] + rows["q"] == 64]}
    metrics = ["power_paper", "association_error", *ERRORS]
    for key, part in parts.items():
        if part["metric"].isin(metrics).any():
            yield (
                f"{name}-{key}",
                plot_metrics(part, metrics, colour="shape", title=f"{title} {key}"),
            )
            yield from iterate_coverage_figures(part, f"coverage-{key}", f"{title} {key}")
            if key == "right":
                options = {
                    "colour": "shape",
                    "against": "n_per_variable",
                    "title": f"{title} {key}",
                }
                yield "figure3-right-total", plot_metrics(part, metrics[:3], **options)


def iterate_wide_figures(name, rows, runs, store, title):
    """Yield Figures 6 to 10, whose sample sizes are n / (p + q)."""
    runs = [run for run in runs if run.point.get_columns()["n_per_variable"] in (4, 64, 1024)]
    if name in ("figure6", "figure7") and runs:
        yield "difference", plot_differences(runs, store, title)
    if name in ("figure6", "figure8"):
        # The study reports the less stable view.
        stabilities = rows[rows["metric"].isin(["weight_stability", "y_weight_stability"])]
        smaller = stabilities.sort_values("value").drop_duplicates(KEY_COLUMNS[:-1])
        rows = pd.concat(
            [smaller.assign(metric="weight_stability"), rows[rows["metric"] == COVERAGE]]
        )
    elif rows["p"].nunique() > 1:
        rows, title = pool_over_dimensions(rows), f"{title}, mean over p"
    metrics = {"figure6c": "pc1_similarity", "figure9": "relative_pc1_similarity"}
    options = {"against": "n_per_variable", "title": title}
    if name == "figure10":
        rows = rows[rows["pair"] == "1"]
        has_one_pair = ~rows["correlations"].str.contains("|", regex=False)
        for stem, part in (("single", rows[has_one_pair]), ("multiple", rows[~has_one_pair])):
            if len(part):
                yield (
                    f"{name}-{stem}",
                    plot_metrics(part, ["observed_correlation", COVERAGE], **options),
                )
    elif name != "figure7":
        yield name, plot_metrics(rows, [metrics.get(name, "weight_stability"), COVERAGE], **options)


def pool_over_dimensions(rows):
    """Return means over p at each n / (p + q). Each p has populations of its own."""
    rows = rows.assign(variance=rows["mc_se"] ** 2)
    groups = rows.groupby(["method", "correlations", "pair", "metric", "n_per_variable"])
    pooled = groups[["variance", "datasets", "models"]].sum()
    pooled["value"] = groups["value"].mean()
    pooled["mc_se"] = np.sqrt(pooled["variance"]) / groups.size()
    return pooled.reset_index().assign(p=0, q=0)


def plot_differences(runs, store, title):
    """Plot the estimated minus the true X weights of the first dataset, at each sample size."""
    methods, k = list(dict.fromkeys(run.label for run in runs)), runs[0].point.k
    figure, axes = create_figure(len(methods), k, (max(4, 7 / k), 2.6), sharex=True, sharey=True)
    colours = dict(zip(sorted({run.point.n for run in runs}), PALETTE, strict=False))
    for run in runs:
        point, table = run.point, store.read_parts([next(run.iterate_tasks())])
        weights = (np.array(table[c][:k].to_pylist()).T for c in ("x_weights", "true_x_weights"))
        differences = compute_weight_difference(*weights)
        for j, ax in enumerate(axes[methods.index(run.label)]):
            ax.plot(np.arange(1, point.p + 1), differences[:, j], lw=0.9, color=colours[point.n])
            ax.set_title(f"{run.label}, pair {j + 1}, r = {point.correlations[j]}", fontsize=10)
    for ax in axes[-1]:
        ax.set_xlabel("Variable", fontsize=10)
    figure.supylabel("Estimate minus truth", fontsize=10)
    width = runs[0].point.p + runs[0].point.q
    add_legend(figure, {f"n / (p + q) = {n // width}": {"color": c} for n, c in colours.items()})
    figure.suptitle(f"{title}: X weights of length 1, in one dataset of one model", fontsize=10)
    return figure


def plot_robustness(rows, targets):
    """Plot each metric of `targets` by generator. Coverage is that of the default intervals."""
    rows = rows[(rows["metric"] != COVERAGE) | (rows["bootstrap"] == 0)]
    rows = rows.assign(
        method=rows["method"].mask(rows["metric"].str.endswith("stepwise"), "classical, stepwise"),
        metric=rows["metric"].str.replace("_(stepwise|calibrated|out_of_bag)$", "", regex=True),
    )
    generators, colours = (
        sorted(set(rows["generator"])),
        assign_colours(sorted(set(rows["method"]))),
    )
    figure, axes = create_figure(
        1, len(targets), (2 + 6 / len(targets), 1.2 + 0.42 * len(generators)), sharey=True
    )
    for ax, (metric, target) in zip(axes[0], targets.items(), strict=True):
        for index, (method, colour) in enumerate(colours.items()):
            part = rows[(rows["metric"] == metric) & (rows["method"] == method)]
            y = np.searchsorted(generators, part["generator"].tolist())
            y = y + 0.7 * ((index + 0.5) / len(colours) - 0.5)
            values, low, high = get_limits(part)
            ax.plot(values, y, "o", ms=3.5, color=colour)
            ax.hlines(y, low, high, color=colour, lw=1)
        if target:
            ax.axvline(target, color=GREY, ls=":")
        ax.set_xlabel(get_metric_title(metric))
    axes[0, 0].set_yticks(range(len(generators)), generators)
    axes[0, 0].invert_yaxis()
    add_legend(figure, {name: {"color": colour, "lw": 2} for name, colour in colours.items()})
    return figure
