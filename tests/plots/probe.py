"""A probe of a model chart at one step, which exposes its evaluated values."""

from unittest.mock import patch

import numpy as np

from gdviz.plots.base.model_chart import ModelChart
from tests.plots.rendering import RenderedChart


class ChartProbe(RenderedChart):
    def __init__(self, source, plot, step=None, is_live=False, **kwargs):
        with patch.object(ModelChart, "is_live", is_live):
            super().__init__(plot, source, **kwargs)
        self.chart.is_live = is_live
        self.render_at(*[] if step is None else [step])

    @property
    def values(self):
        return self.chart.last_evaluation.values

    def get_color_at(self, point):
        x_fraction, y_fraction = (np.asarray(point) - np.array(self.limits)[:, 0]) / np.ptp(
            self.limits, axis=1
        )
        area = self.area
        return self.pixels[
            int(area.bottom() - y_fraction * area.height()), int(area.left() + x_fraction * area.width())
        ]
