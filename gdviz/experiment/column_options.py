"""Options that control how the columns of a table are parsed."""

import codecs
from dataclasses import dataclass
from typing import Any

from gdviz.utils.option_types import AUTO, Choice, Option


@dataclass(frozen=True)
class ListOption(Option):
    """An option whose value is a comma-separated string or a list of items."""

    def parse(self, value: Any) -> str | tuple[str, ...]:
        if isinstance(value, list | tuple) and value:
            return tuple(Option.parse(self, item) for item in value)
        return str(super().parse(value))

    def format_value(self, value: Any) -> str:
        return ",".join(value) if isinstance(value, tuple) else super().format_value(value)


@dataclass(frozen=True)
class EncodingOption(Option):
    """An option whose value is the name of a text encoding."""

    def parse(self, value: Any) -> str:
        try:
            # Codec names are ASCII; any other raises UnicodeEncodeError, which is a ValueError.
            name = codecs.lookup(super().parse(value).strip().encode("ascii").decode()).name
            b"a,b\n".decode(name, "replace")  # rejects codecs that are not text encodings
        except LookupError, ValueError:
            raise self.make_error(value, "the name of an encoding, such as utf-8, cp1251 or cp932") from None
        return name


# Applied when the file is read, so changing it requires reopening the file.
ENCODING = EncodingOption("encoding", "Encoding", None, "The file's text encoding, such as cp1251 or cp932.")
CELL_OPTIONS = (
    ListOption(
        "x", "x", None, "The columns to predict from: names or positions from 1, such as area,rooms; or all."
    ),
    Option("y", "y", None, "The column to predict: its name, or its position from 1."),
    Choice(
        "decimal",
        "Decimals",
        AUTO,
        "The decimal separator: whether 1,234 in a file is about one or about a thousand.",
        {AUTO: "Automatic", "point": "Point: 1,234.5", "comma": "Comma: 1.234,5"},
    ),
    Choice(
        "dates",
        "Dates",
        AUTO,
        "The date order: whether 01/02/2020 in a file is in February or in January.",
        {
            AUTO: "Automatic",
            "day-first": "Day first",
            "month-first": "Month first",
            "year-first": "Year first",
        },
    ),
    ListOption(
        "missing",
        "Missing",
        None,
        "More missing-value codes, such as -1; or none, to read codes such as -999 as data.",
    ),
)
COLUMN_OPTIONS = (*CELL_OPTIONS, ENCODING)
COLUMN_OPTION_NAMES = {option.name for option in COLUMN_OPTIONS}
