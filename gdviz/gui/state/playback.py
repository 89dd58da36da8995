"""The playhead. Playback follows wall-clock time, so late frames are dropped, never queued."""

import math
import time

import numpy as np
from PySide6.QtCore import QObject, Qt, QTimer, Signal

from gdviz.gui.state.worker import Worker
from gdviz.gui.state.workspace import Workspace
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.plots.scene.time_mapping import LINEAR_STEPS, compute_eased_playhead, compute_time_fraction

FRAME_INTERVAL_MS = 16
AUTO_DURATION_RANGE = (2.0, 6.0)  # seconds to play a short run and a long run


class Playback(QObject):
    """The playhead position, the playback timer and the snapshot at the playhead."""

    playhead_moved = Signal()
    playing_changed = Signal(bool)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self.playhead = 0.0
        self.speed: float | None = None  # steps per second; None starts slowly and accelerates
        self.snapshot: Snapshot | None = None
        self._align, self._is_pinned_to_end, self._last_tick = workspace.view.align, False, 0.0
        self._has_opened = False
        # Most recent snapshot, computed here or by `_snapshot_worker`.
        self._last_snapshot: Snapshot | None = None
        self._snapshot_worker = Worker(self)
        self._timer = QTimer(self, interval=FRAME_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._handle_tick)
        workspace.opened.connect(self._reset_playhead)
        workspace.scene_changed.connect(self._handle_scene_change)
        workspace.view_changed.connect(self._handle_view_change)

    @property
    def is_playing(self) -> bool:
        return self._timer.isActive()

    @property
    def duration(self) -> float:
        """The length of the timeline in the current alignment's unit, or 0 without a scene."""
        return self._workspace.scene.get_duration(self._align) if self._workspace.scene else 0.0

    @property
    def is_at_end(self) -> bool:
        """Whether the selected run is at its last step, which may precede the end of the timeline."""
        snapshot, series = self.snapshot, self._workspace.selected_series
        if snapshot is None or series is None or series not in snapshot.steps:
            return False
        return snapshot.steps[series] >= series.run.steps or snapshot.playhead >= self.duration > 0

    def toggle_playing(self) -> None:
        """Pause on the nearest step, or start playing, rewinding first if at the end."""
        if self.is_playing:
            self.move_by(0)
            return
        if self.duration and self.playhead >= self.duration and self._is_complete:
            self.seek(0)
        self._last_tick, self._is_pinned_to_end = time.perf_counter(), False
        self._timer.start()
        self.playing_changed.emit(True)

    def pause(self) -> None:
        """Stop playback and complete the current snapshot."""
        self._stop_timer()
        if self.snapshot and self.snapshot.is_skipping_steps:  # no later frame will complete the snapshot
            self._update_snapshot()

    def _stop_timer(self) -> None:
        if self.is_playing:
            self._timer.stop()
            self.playing_changed.emit(False)

    def seek(self, playhead: float, is_skipping_steps: bool = False) -> None:
        """Move to `playhead`, clipped to the timeline, and update the snapshot."""
        self.playhead = float(np.clip(playhead, 0, self.duration))
        self._is_pinned_to_end = self.playhead == self.duration > 0 and self._is_complete
        self._update_snapshot(is_skipping_steps)

    def seek_to_step(self, playhead: float) -> None:
        """Pause on the selected run's integer step nearest to `playhead`."""
        self.playhead = min(playhead, self.duration)
        if playhead >= self.duration:
            self._stop_timer()
            self.seek(self.duration)
        else:
            self.move_by(0)

    def move_by(self, steps: int = 0, epochs: int = 0) -> None:
        """Pause and move by `epochs` if nonzero, else by `steps`; zero snaps to the nearest step."""
        self._stop_timer()
        if series := self._workspace.selected_series:
            current_step = series.convert_time_to_steps(min(self.playhead, self.duration), self._align)
            stride, count = (series.run.batches.steps_per_epoch, epochs) if epochs else (1, steps)
            round_step = math.floor if count > 0 else math.ceil if count < 0 else round
            self.seek(
                series.convert_steps_to_time(
                    max(round_step(current_step / stride) + count, 0) * stride, self._align
                )
            )
        elif not self._has_opened:
            self.playhead = max(self.playhead + steps, 0)

    @property
    def _is_complete(self) -> bool:
        results = self._workspace.results
        return results is not None and (results.is_complete or self._workspace.is_stopped)

    def _handle_tick(self) -> None:
        now = time.perf_counter()
        elapsed, self._last_tick = min(now - self._last_tick, 0.1), now
        self.advance_playhead(elapsed)

    def advance_playhead(self, elapsed: float) -> None:
        """Advance the playhead by `elapsed` seconds of playback."""
        scene, series = self._workspace.scene, self._workspace.selected_series
        duration, target = self.duration, self.playhead
        if scene and series and duration:
            step = series.convert_steps_to_time(1, self._align)
            linear_threshold = scene.get_linear_threshold(self._align)
            if self.speed is None:
                seconds = float(np.clip(LINEAR_STEPS * duration / linear_threshold / 3, *AUTO_DURATION_RANGE))
                target = compute_eased_playhead(
                    compute_time_fraction(target, duration, linear_threshold) + elapsed / seconds,
                    duration,
                    linear_threshold,
                )
            else:
                target += elapsed * self.speed * step
            self.seek(target, is_skipping_steps=self.playhead + step < target < duration)
        if target >= duration and self._is_complete:
            self.pause()

    def _reset_playhead(self, playhead: float) -> None:
        if self._has_opened:
            self._stop_timer()
        else:  # keep key presses made before the first run was ready
            playhead += self.playhead
        self._has_opened = True
        self.playhead, self._is_pinned_to_end, self._align = playhead, False, self._workspace.view.align

    def _handle_scene_change(self) -> None:
        """Keep the playhead's position after an edit, or keep it at the end if it was there."""
        if self._is_pinned_to_end:
            self.playhead = self.duration
        elif self._is_complete:
            self.playhead = min(self.playhead, self.duration)
        self._update_snapshot()

    def _handle_view_change(self) -> None:
        series, align = self._workspace.selected_series, self._workspace.view.align
        if series and align != self._align:
            self.playhead = series.convert_steps_to_time(
                round(series.convert_time_to_steps(self.playhead, self._align)), align
            )
        self._align = align
        self._handle_scene_change()

    def _update_snapshot(self, is_skipping_steps: bool = False) -> None:
        scene, view, playhead = self._workspace.scene, self._workspace.view, min(self.playhead, self.duration)
        if scene is None:
            return
        self.snapshot = self._last_snapshot = Snapshot.compute_live(
            scene, view, playhead, is_skipping_steps, self._last_snapshot
        )
        if not self.snapshot.is_exact:
            self._snapshot_worker.submit(
                lambda: [Snapshot.compute_exact(scene, view, playhead)], self._handle_exact_snapshot
            )
        self.playhead_moved.emit()

    def _handle_exact_snapshot(self, exact_snapshot: Snapshot) -> None:
        if (
            self.snapshot
            and exact_snapshot.selected_series is self.snapshot.selected_series
            and not self.snapshot.is_exact
        ):
            self._last_snapshot = exact_snapshot
            if not self.snapshot.is_skipping_steps:  # otherwise the next frame shows it
                self._update_snapshot()
