"""Background computation for on-screen plots: expensive layers and full-resolution model evaluation."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from gdviz.gui.state.worker import Worker
from gdviz.gui.widgets.basic import BUSY_DELAY_MS
from gdviz.plots.base.layer_cache import LayerCache
from gdviz.plots.base.model_chart import Evaluation, ModelChart
from gdviz.plots.scene.snapshot import Snapshot

IDLE_DELAY_MS = 60  # time without a new frame before a low-resolution image is refined


class LayerRequest(NamedTuple):
    """The identity of a requested layer."""

    chart_type: type
    parameter_count: int
    key: Hashable

    def is_compatible(self, other: LayerRequest) -> bool:
        """Return whether this request's layer can be shown in place of `other`'s while that is computed.

        The chart type must match, and so must the parameter count or the key.
        """
        has_same_shape = self.parameter_count == other.parameter_count or self.key == other.key
        return self.chart_type is other.chart_type and has_same_shape


class LayerLoader(QObject):
    """A loader that computes the displayed chart's layer on a worker thread."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.worker = Worker(self)
        self._delay_timer = QTimer(self, interval=BUSY_DELAY_MS, singleShot=True)
        self._delay_timer.timeout.connect(self.changed)
        self._current_request: tuple[LayerRequest, LayerCache] | None = None
        self._last_result: tuple[LayerRequest, Any] | None = None

    @property
    def is_overdue(self) -> bool:
        """Whether the worker is still busy `BUSY_DELAY_MS` after the request."""
        return self.worker.is_busy and not self._delay_timer.isActive()

    @property
    def is_outdated(self) -> bool:
        """Whether the displayed layer was computed for another scene or other axis limits."""
        return bool(
            self._current_request
            and self._last_result
            and self._last_result[0].key != self._current_request[0].key
        )

    def request_layer(self, cache: LayerCache) -> None:
        """Compute the layer for `cache` if its key changed, showing the last compatible one meanwhile."""
        chart, limits, area = cache.chart, cache.limits, cache.area
        if (key := chart.get_layer_key(limits, area)) is None:
            self.clear_layers()
            return
        request = LayerRequest(
            type(chart), chart.scene.objective.parameter_count if chart.scene.setup else 0, key
        )
        previous, self._current_request = self._current_request and self._current_request[0], (request, cache)
        if previous is None or (previous.chart_type, previous.key) != (request.chart_type, key):
            self._delay_timer.start()
            self.worker.submit(
                lambda: chart.compute_layers(limits, area), partial(self._handle_layer, request)
            )
        if self._last_result:
            self._handle_layer(*self._last_result)

    def clear_layers(self) -> None:
        """Discard the current request and result, and cancel the worker."""
        self._current_request = self._last_result = None
        self.worker.cancel()

    def _handle_layer(self, request: LayerRequest, layer: Any) -> None:
        if self._current_request and request.is_compatible(self._current_request[0]):
            self._last_result = request, layer
            self._current_request[1].set_layer(layer)
            self.changed.emit()


class ResolutionRefiner(QObject):
    """A scheduler that re-evaluates a low-resolution model at full resolution once the frame stops changing.

    A model too slow to draw even at low resolution is evaluated as often as the worker allows.
    """

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._worker = Worker(self)
        self._idle_timer = QTimer(self, interval=IDLE_DELAY_MS, singleShot=True)
        self._idle_timer.timeout.connect(self._request_full_resolution)
        self._target: tuple[LayerCache, Snapshot] | None = None

    def set_target(self, cache: LayerCache | None, snapshot: Snapshot | None) -> None:
        """Set the `cache` and `snapshot` to refine, and restart the idle timer."""
        previous, self._target = self._target, (cache, snapshot) if cache and snapshot else None
        chart = cache.chart if cache else None
        if not (isinstance(chart, ModelChart) and chart.is_too_slow):
            self._worker.cancel()
        elif not (self._worker.is_busy and previous and previous[0] is cache):
            self._request_full_resolution()
        self._idle_timer.start()

    def _request_full_resolution(self) -> None:
        if self._target is None:
            return
        cache, snapshot = self._target
        chart, limits, area = cache.chart, cache.limits, cache.area
        if isinstance(chart, ModelChart) and chart.is_low_resolution(snapshot, limits, area):
            self._worker.submit(
                lambda: [chart.evaluate_full_resolution(snapshot, limits, area)],
                partial(self._handle_evaluation, chart),
            )

    def _handle_evaluation(self, chart: ModelChart, evaluation: Evaluation) -> None:
        chart.last_evaluation = evaluation
        self.changed.emit()
