"""The tuned values of the product kernel estimator."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KernelTuning:
    """The values that `ProductKDE` uses."""

    # The minimum kernel standard deviation, in units of a column's resolution. Below one half, the
    # estimate has a separate mode at each rounded value.
    min_bandwidth_per_resolution: float = 0.5001
    # The smallest subsample that calibrates highest-density regions. The coverage of a 95% region
    # then has a standard error of 0.5%.
    min_region_sample_size: int = 2000
    # With this many distinct rows or groups per parameter, held-out scores keep a cross-validated
    # kernel. By AIC's argument, their mean is then too high by about its reciprocal, or less.
    min_rows_per_parameter: int = 100
    # Above this many rows, an interval's 30 cross-validated refits would take over a second.
    max_fast_refit_rows: int = 2000


TUNING = KernelTuning()
