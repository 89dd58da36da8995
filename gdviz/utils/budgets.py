"""Limits on computation.

The unit is the cost of one row's gradient for a model of two parameters, about a nanosecond. Budgets count
arithmetic and never seconds, so that no result depends on the machine's speed.
"""

FRAME_BUDGET = 200_000  # work on the GUI thread, within one frame
CHUNK_BUDGET = 2_000_000  # work between two checks for cancellation, or for a low-resolution preview
TRIAL_BUDGET = 10_000_000  # one of several trial runs, or one curve or grid that follows an edit
RUN_BUDGET = 200_000_000  # a run whose length is automatic, or a plot at full resolution
BACKGROUND_BUDGET = 2_000_000_000  # a map or an export, for which the user expects to wait
MAX_RUN_COST = 100_000_000_000  # minutes; a run that would cost more is refused
