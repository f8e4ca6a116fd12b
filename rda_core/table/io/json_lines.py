"""JSON Lines, or one JSON array of objects. Every cell becomes text, as in a CSV file.

Arrow's reader would refuse a column with one word among its numbers, or a key that first
appears late in the file.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from rda_core.table.io.source import FileSource, text_batches, true_number
from rda_core.table.io.text import TextFile

_DECODER = json.JSONDecoder(parse_float=true_number, parse_int=str, parse_constant=str)


class JsonLinesFile(FileSource):
    is_text = True

    def __init__(self, text: TextFile) -> None:
        self._text, self.count = text, 0
        keys: dict[str, Any] = {}
        for record in self._records():
            keys |= record
            self.count += 1
        if not keys:
            raise ValueError(f"{text.path} is empty")
        self.names = list(keys)

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        rows = ([_as_text(record.get(name)) for name in columns] for record in self._records())
        return text_batches(rows, columns)

    def _records(self) -> Iterator[dict[str, Any]]:
        with self._text.open() as stream:
            for number, line in enumerate(stream, 1):
                if not line.strip() or line.startswith(("```", "//")):
                    continue
                is_array = line.lstrip().startswith("[")
                try:
                    value = _DECODER.decode(line + stream.read() if is_array else line)
                except json.JSONDecodeError as error:
                    raise self._error(number + is_array * (error.lineno - 1), error.msg) from None
                for record in value if is_array else [value]:
                    if not isinstance(record, dict):
                        raise self._error(number, "a row is not an object")
                    yield record

    def _error(self, line: int, cause: str) -> ValueError:
        return ValueError(
            f"cannot read line {line} of {self._text.path} as JSON: {cause}; "
            'each row must be one object such as {"age": 31}, on one line or in one array'
        )


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
