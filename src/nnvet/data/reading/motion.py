"""Finds, from the numbers alone, which columns are the rates of change of others."""

from itertools import permutations

import numpy as np

from nnvet.data.contract import Derivative, Motion
from nnvet.data.tables import Clock, Floats, Sample, Summary, finite, name_key, thinned

MOST_COLUMNS = 40  # each pair is tried, so the time grows as the square
_FEWEST_STEPS = 8  # fewer can rise evenly by chance


def find_motion(summary: Summary) -> Motion | None:
    names = [name for name in summary.sample if summary.columns[name].rows == summary.rows]
    if len(names) > MOST_COLUMNS:
        return None
    sample = thinned({name: summary.sample[name] for name in names})
    # A column that counts rows ticks as evenly as time does, so the name gives the order of trial.
    for time in sorted(names, key=lambda name: not name_key(name).startswith("t")):
        if _ticks_evenly(sample[time]):
            clock = Clock(time)
            derivatives = _derivatives(sample, clock)
            if derivatives:
                return Motion(clock, derivatives, _accelerations(summary.sample, derivatives))
    return None


def _ticks_evenly(times: Floats) -> bool:
    steps = finite(times[0] - times[1])
    if steps.size < _FEWEST_STEPS:
        return False
    low, usual, high = np.quantile(steps, [0.35, 0.5, 0.9])
    return bool(usual > 0 and high - low <= 0.2 * usual)


def _derivatives(sample: Sample, clock: Clock) -> list[Derivative]:
    varied = [name for name, rows in sample.items() if np.ptp(finite(rows[0]).tolist() or 0) > 0]
    found: dict[str, Derivative] = {}
    for name, of in permutations([name for name in varied if name != clock.column], 2):
        law = Derivative(name, of, clock, tolerance=0.02)
        ratios = law.values(sample)
        if ratios.size >= _FEWEST_STEPS and law.admits(ratios):
            found.setdefault(name, Derivative(name, of, clock))
    return list(found.values())


def _accelerations(sample: Sample, derivatives: list[Derivative]) -> dict[str, Floats]:
    steady = {}
    for law in derivatives:
        rates = finite(law.clock.rate(sample[law.name], sample)[0])
        main = rates[np.sign(rates) == np.sign(np.median(rates))] if rates.size else rates
        if main.any() and main.size >= 0.93 * rates.size and _is_no_phase(main, law.clock, sample):
            steady[law.name] = main
    return steady


def _is_no_phase(rates: Floats, clock: Clock, sample: Sample) -> bool:
    """Half a swing of a pendulum accelerates one way too, but not evenly, nor in every run."""
    low, high = np.quantile(abs(rates), [0.1, 0.9])
    runs = np.isnan(clock.rate(sample[clock.column or ""], sample)[0]).sum()
    return bool(high <= 1.1 * low or runs >= _FEWEST_STEPS)
