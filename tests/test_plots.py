"""The marks that several notebooks draw."""

import math

import pandas as pd
import pytest
from matplotlib.figure import Figure

from cosmo.study import plots


@pytest.mark.parametrize(("low", "unbounded"), [(-0.5, False), (-12.0, False), (-math.inf, True), (math.nan, True)])
def test_an_interval_is_called_missing_only_where_it_is(low, unbounded):
    axes = Figure().subplots()
    plots.effects(axes, pd.DataFrame([{"arm": "cosmocore", "estimate": 0.1, "ci_low": low, "ci_high": 0.6}]), "arm")
    assert ("no interval can be given" in axes.get_legend_handles_labels()[1]) == unbounded
