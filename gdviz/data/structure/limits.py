"""Size limits for tables."""

from gdviz.utils.errors import InputError

MAX_FILE_BYTES = 2_000_000_000
MAX_ROW_BYTES = 1_000_000
MAX_LINES = 20_000_000
MAX_COLUMNS = 20_000
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_JSON_BYTES = 200_000_000  # parsed records take about ten times as much memory
MAX_SHEET_CELLS = 50_000_000
MAX_ODS_CELLS = 10_000_000  # total over all sheets


def check_limit(count: int, limit: int, unit_name: str) -> None:
    """Raise InputError if `count` exceeds `limit`; `unit_name` is used in the message."""
    if count > limit:
        raise InputError(f"it has more than {limit:,} {unit_name}, which is the limit")
