"""The posterior against classical CCA, in one figure: `python -m studies.headline`."""

from ccakit._utils.plotting import GREY, create_figure
from ccakit.estimators.registry import get_method_colour
from ccakit.sweep.figure_labels import set_log_ticks
from ccakit.sweep.figures import get_limits
from studies.claims import RESULTS_DIRECTORY, read_summary
from studies.publish import save_small_png

LINES = [  # method, the suffix of its interval's metrics, line_style, label
    ("classical", "", "-", "Classical CCA, percentile bootstrap"),
    ("classical", "_calibrated", "--", "Classical CCA, calibrated interval"),
    ("bayesian", "", "-", "Bayesian CCA, posterior"),
]
PANELS = {
    "observed_correlation": "Mean estimate of r",
    "correlation_coverage": "Coverage of r by the 95% interval",
    "weight_error": "Error of the weights",
}


def plot_headline(p=8, r=0.3):
    table = read_summary(3)
    rows = table[(table["p"] == p) & (table["q"] == p) & (table["correlations"] == str(r))]
    figure, axes = create_figure(1, 3, (3.5, 3.5), sharex=True)
    for ax, (metric, title) in zip(axes[0], PANELS.items(), strict=True):
        for method, suffix, line_style, label in LINES:
            line = rows[(rows["method"] == method) & (rows["metric"] == metric + suffix)]
            n, (y, low, high), colour = line["n"], get_limits(line), get_method_colour(method)
            ax.semilogx(n, y, line_style, marker="o", ms=4, color=colour, label=label)
            ax.fill_between(n, low.clip(0), high.clip(max=1), color=colour, alpha=0.15, lw=0)
        ax.set(xlabel="Sample size", ylim=(-0.03, 1.03))
        ax.set_title(title, fontsize=11)
    axes[0, 0].axhline(r, color=GREY, ls=":")
    axes[0, 0].text(rows["n"].max(), r - 0.07, "truth", color=GREY, ha="right")
    axes[0, 1].axhline(0.95, color=GREY, ls=":")
    set_log_ticks(axes[0, 0], rows["n"])
    handles = axes[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(
        "In small samples the posterior inflates r far less, but finds the weights no better\n"
        f"{p} variables a view, true r = {r}, at least {rows['datasets'].min()} datasets a point",
        fontsize=12,
    )
    return figure


if __name__ == "__main__":
    save_small_png(plot_headline(), RESULTS_DIRECTORY / "headline.png", dpi=130)
