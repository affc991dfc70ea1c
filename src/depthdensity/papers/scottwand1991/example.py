"""Figure 1 of Scott and Wand (1991), and the claims of their section 4."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from depthdensity.core.validation import Array
from depthdensity.papers.scottwand1991 import example_features as example
from depthdensity.papers.verdicts import (
    Claim,
    build_claims_table,
    compute_wilson_interval,
    format_verdict,
    judge_interval,
)
from depthdensity.plotting.style import add_caption, create_panels, wrap_to_inches
from depthdensity.report.figure_text import format_mathtext
from depthdensity.report.render import ReportContext
from depthdensity.report.tables import Table, format_number
from depthdensity.smoothing.kernels import KERNELS
from depthdensity.theory.normal_mixtures import NormalErrors

EXAMPLE_DESCRIPTION = (
    f"the 10-D example of Scott and Wand (1991), at the paper's d = {example.DIM} and "
    f"n = {example.SAMPLE_SIZE}, whatever the study's dims and sizes"
)
GRID_SIZE = 121
LEVELS = np.linspace(0.1, 0.9, 5)
TITLES = {
    "b": "kernel, widths 2.0, 5.25",
    "c": "15 nearest neighbours",
    "d": "kernel, all widths 4.0",
}
# How far apart "nearly" and "about" allow two figures to be.
RELATIVE_TOLERANCE = 0.1
IRIS_BANDWIDTHS = np.arange(50, 126) / 250


def build_report(context: ReportContext) -> tuple[dict[str, Table], dict[str, Figure]]:
    """Return the verdicts and Figure 1."""
    features = example.compute_sample_features(context.seed, context.options.samples)
    peak_counts = example.count_neighbor_peaks(context.seed, context.options.samples, (1, 2, 15))
    table = build_claims_table(
        f"Claims about {EXAMPLE_DESCRIPTION}.",
        [
            *_evaluate_exact_claims(),
            *_evaluate_simulated_claims(features),
            *_evaluate_neighbor_claims(peak_counts),
            _evaluate_iris_claim(),
        ],
        f"Ranges hold 95% of {len(features)} samples; SE is a Monte Carlo error. A mode is visible "
        "if a peak within 2 of it stands out by 5% of the slice's maximum, and a bump is any such "
        "peak.",
    )
    return {"claims": table}, {"figure1": draw_example_figure(context.seed, features, {})}


class Slice(NamedTuple):
    """A density on `plane`, shape (2, dim). `marked` says that the true modes lie in the plane."""

    title: str
    logpdf: Callable[[Array], Array]
    plane: Array = np.eye(2, example.DIM)
    marked: bool = True


def draw_example_figure(
    seed: int, features: pd.DataFrame, extra_estimators: dict[str, Any]
) -> Figure:
    """Draw the paper's panels and `extra_estimators`, on a typical sample."""
    sample = example.simulate_example_sample(seed, example.find_typical_sample(features))
    models = {
        TITLES[name]: model for name, model in example.create_panel_estimators().items()
    } | extra_estimators
    slices = [Slice(title, model.fit(sample).score_samples) for title, model in models.items()]
    labels = "x\N{SUBSCRIPT ONE}", "x\N{SUBSCRIPT TWO}"
    figure = draw_slices([Slice("true density", example.TRUE_DENSITY.logpdf), *slices], labels)
    add_caption(
        figure, f"The slice through the three modes, for a typical sample of {EXAMPLE_DESCRIPTION}."
    )
    return figure


def draw_slices(slices: list[Slice], labels: tuple[str, str]) -> Figure:
    """Draw a filled contour plot of each slice. The first is that of the true density."""
    panel_height = 2.3 if len(slices) > 4 else 3.0
    figure, axes = create_panels(len(slices), panel_height, sharex=True, sharey=True)
    points = example.make_slice_grid(GRID_SIZE)[:, :2]
    axis = np.linspace(-6, 6, GRID_SIZE)
    true_mode = np.exp(slices[0].logpdf(example.MODES[:, :2] @ slices[0].plane)).max()
    for letter, ax, (title, logpdf, plane, marked) in zip("abcdef", axes, slices, strict=False):
        values = np.exp(logpdf(points @ plane)).reshape(GRID_SIZE, GRID_SIZE)
        peak = values.max()
        bands = ax.contourf(axis, axis, values / peak, [0, *LEVELS, 1], cmap="Greys", vmax=1.5)
        ax.contour(axis, axis, values / peak, LEVELS, colors="black", linewidths=0.5)
        if marked:
            ax.plot(*example.MODES[:, :2].T, "k+", markersize=6)
        ax.set(aspect="equal", xlabel=labels[0], ylabel=labels[1])
        title = format_mathtext(
            f"({letter}) ", title, f"\npeak: {peak / true_mode:.0%} of the true mode"
        )
        ax.set_title(wrap_to_inches(title, 0.75 * panel_height), loc="left")
        ax.label_outer()
    figure.colorbar(
        bands, ax=axes, shrink=0.6, label="density over the panel's peak; + marks a true mode"
    )
    return figure


def _evaluate_exact_claims() -> Iterator[Claim]:
    sds = np.sqrt([1] * 2 + [7] * 8)
    bandwidths = example.UNEQUAL_BANDWIDTHS
    variances = (1 + example.MODES.var(axis=0))[:2]
    text = " and ".join(map(format_number, variances))
    agree = np.allclose(variances, 7)
    yield Claim("The first two marginal variances", "7", text, variances[0], format_verdict(agree))

    component, mixture = (
        NormalErrors(KERNELS["triweight"], sds, n) for n in (75, example.SAMPLE_SIZE)
    )
    common_bandwidth = component.find_optimal_bandwidths(component.compute_amise, equal=True)[0]
    axis_bandwidths = component.find_optimal_bandwidths(component.compute_amise)
    agree = (
        round(common_bandwidth, 1),
        round(axis_bandwidths[0], 1),
        round(axis_bandwidths[-1], 2),
    ) == (4.0, 2.0, 5.25)
    text = f"{common_bandwidth:.3f}; {axis_bandwidths[0]:.3f} and {axis_bandwidths[-1]:.3f}"
    claim = "AMISE widths for one component, n = 75"
    yield Claim(claim, "4.0; 2.0 and 5.25", text, common_bandwidth, format_verdict(agree))

    ratio = (
        mixture.find_optimal_bandwidths(lambda h: mixture.compute_amise(h, example.MODES))[0]
        / axis_bandwidths[0]
    )
    claim = "The mixture's widths at n = 225 are about those"
    text = f"{ratio:.3f} times those"
    yield Claim(claim, "yes", text, ratio, format_verdict(abs(ratio - 1) < RELATIVE_TOLERANCE))

    excess = component.compute_amise(axis_bandwidths) / component.compute_mise(axis_bandwidths)
    exact = component.find_optimal_bandwidths(component.compute_mise)
    best = f"{exact[0]:.2f} and {exact[-1]:.2f}"
    text = f"{excess:.2f} times the exact MISE, whose best widths are {best}"
    kernel_sd = axis_bandwidths[0] * KERNELS["triweight"].variance ** 0.5
    reason = f"it assumes a narrow kernel, and this one's SD is {kernel_sd:.0%} of the density's"
    yield Claim(
        "AMISE is nearly exact",
        "yes",
        text,
        excess,
        format_verdict(abs(excess - 1) < RELATIVE_TOLERANCE, reason),
    )

    rcv = mixture.compute_rcv(example.MODES[0], example.MODES, bandwidths)
    asymptotic = mixture.compute_asymptotic_rcv(example.MODAL_DENSITY, bandwidths)
    text = f"{rcv:.3f} exactly; {asymptotic:.3f} by the asymptotic formula"
    reason = "only by the formula, which takes the estimate's mean for the true density"
    verdict = format_verdict(rcv < 1 / 3, reason if asymptotic < 1 / 3 else "")
    yield Claim("RCV at a mode, panel (b)", "under 1/3", text, rcv, verdict)

    added = example.compute_single_kernel_ratio()
    text = f"a peak of {added:.1%} of the true mode, against the printed sample mode of 34%"
    claim = "A 226th point at the origin makes a like peak"
    yield Claim(claim, "yes", text, added, format_verdict(0.5 < added / 0.34 < 2))


def _evaluate_simulated_claims(features: pd.DataFrame) -> Iterator[Claim]:
    for claim, printed, target, column, number_format in [
        ("Non-zero terms at the sample mode", "40", 40, "terms", ".0f"),
        ("Sample mode over true mode", "34%", 0.34, "height", ".0%"),
        ("Highest peak over lowest", "1.5, up to 3", 1.5, "unevenness", ".1f"),
    ]:
        values = features[column].dropna()
        low, median, high = values.quantile([0.025, 0.5, 0.975])
        mean = f"mean {format_number(values.mean())}, SE {format_number(values.sem(), 2)}"
        text = (
            f"median {median:{number_format}} ({low:{number_format}} to {high:{number_format}}); "
            f"{mean}"
        )
        # The printed figure is of one sample, so it must not be among the rarest on either side.
        rarer = min((values <= target).sum(), (values >= target).sum())
        verdict = judge_interval(*compute_wilson_interval(rarer, len(values))[1:], minimum=0.025)
        yield Claim(claim, printed, text, median, verdict)
    for name in TITLES:
        proportion, low, high, text = _summarize_successes(features[f"modes_{name}"])
        verdict = _judge_frequency(
            proportion, low, high, "the authors showed the best of ten samples"
        )
        yield Claim(f"Three modes visible in panel ({name})", "yes", text, proportion, verdict)
    proportion, low, high, text = _summarize_successes(features.peaks > 3)
    verdict = judge_interval(low, high, minimum=0.1, reason="in under one sample of ten")
    yield Claim("Panel (b) has an extra bump", "several, in ten samples", text, proportion, verdict)


def _judge_frequency(proportion: float, low: float, high: float, otherwise: str) -> str:
    """Return "yes" for a proportion of at least 0.9."""
    verdict = judge_interval(low, high, minimum=0.9)
    return f"sometimes: {otherwise}" if verdict == "no" and proportion > 0 else verdict


def _summarize_successes(successes: pd.Series) -> tuple[float, float, float, str]:
    proportion, low, high = compute_wilson_interval(successes.sum(), len(successes))
    return (
        proportion,
        low,
        high,
        f"in {proportion:.0%} of samples (SE {successes.astype(float).sem():.1%})",
    )


def _evaluate_neighbor_claims(peak_counts: pd.DataFrame) -> Iterator[Claim]:
    small_k_rows = peak_counts[peak_counts.k < 3]
    ranges = (
        f"k = {k}: median {counts.median():.0f} ({counts.quantile(0.025):.0f} to "
        f"{counts.quantile(0.975):.0f})"
        for k, counts in peak_counts.groupby("k").bumps
    )
    proportion, low, high = min(
        compute_wilson_interval((counts <= 6).sum(), len(counts))
        for _, counts in small_k_rows.groupby("k").bumps
    )
    text = f"{'; '.join(ranges)}. At most 6 in {proportion:.0%} of samples or more"
    claim = "Bumps of the k-th neighbour estimate for k < 3"
    yield Claim(
        claim,
        "1 to 6",
        text,
        proportion,
        _judge_frequency(proportion, low, high, "it depends on the sample"),
    )
    for k, group in small_k_rows.groupby("k"):
        proportion, low, high = compute_wilson_interval(group.single.sum(), group.bumps.sum())
        text = f"{proportion:.0%} of the bumps lie straight over one row"
        verdict = _judge_frequency(
            proportion, low, high, "the others are creases, where two rows are equally far"
        )
        claim = f"For k = {k} they are an artefact of single rows"
        yield Claim(claim, "yes", text, proportion, verdict)


def _evaluate_iris_claim() -> Claim:
    bandwidths = IRIS_BANDWIDTHS[np.array(example.count_iris_modes(IRIS_BANDWIDTHS)) == 3]
    recomputed = (
        f"only for h from {bandwidths.min():.3f} to {bandwidths.max():.3f}"
        if bandwidths.size
        else "for no h"
    )
    text = f"{recomputed} (Gaussian kernel, raw data); the paper gives no h"
    verdict = "sometimes: it depends on the bandwidth" if bandwidths.size else "no"
    return Claim("Three modes in the iris data", "yes", text, np.median(bandwidths), verdict)
