"""Faults as JSON values, to keep, to edit and to declare next time."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from rda_core import registry
from rda_core.faults.base import Fault
from rda_core.table.plain import jsonable


def to_record(fault: Fault) -> dict[str, Any]:
    """Its `kind` and its parameters. A mapping becomes pairs, whose keys keep their types."""
    kind = registry.installed().name_of("fault", type(fault))
    if kind is None:
        raise ValueError(
            f"cannot save a {type(fault).__name__}: no plugin registers it, so it would not load"
        )
    record: dict[str, Any] = {"kind": kind}
    for each in sorted(fields(fault), key=lambda each: each.kw_only is True):
        value = getattr(fault, each.name)
        if value is not None:
            record[each.name] = jsonable(
                {"pairs": [*value.items()]} if isinstance(value, Mapping) else value
            )
    return record


def from_record(record: Any) -> Fault:
    if not isinstance(record, Mapping) or not isinstance(record.get("kind"), str):
        raise ValueError(f'expected a fault such as {{"kind": "Unit", ...}}, got {record!r}')
    kind = registry.installed().load("fault", record["kind"])
    try:
        return kind(**{name: _value(item) for name, item in record.items() if name != "kind"})  # type: ignore[no-any-return]
    except TypeError as error:
        raise ValueError(f"cannot read the fault {dict(record)!r}: {error}") from None


def to_json(faults: Iterable[Fault]) -> str:
    """Write faults as JSON text, one to a line.

    Parameters
    ----------
    faults : iterable of Fault
        Such as `adapted.faults`.

    Returns
    -------
    str
    """
    lines = [f"  {json.dumps(to_record(fault), ensure_ascii=False)}" for fault in faults]
    return "[\n" + ",\n".join(lines) + "\n]\n" if lines else "[]\n"


def from_json(text: str | bytes) -> list[Fault]:
    """Read what `to_json` wrote, or a person did.

    Parameters
    ----------
    text : str or bytes
        A JSON list of objects, each with a `kind` and that kind's parameters.

    Returns
    -------
    list of Fault

    Examples
    --------
    >>> from_json('[{"kind": "Unit", "column": "weight", "factor": 2.2046}]')
    [Unit(column='weight', factor=2.2046)]
    """
    try:
        records = json.loads(text)
    except ValueError as error:
        raise ValueError(f"the faults are not valid JSON: {error}") from None
    return [from_record(record) for record in (records if isinstance(records, list) else [records])]


def _value(item: Any) -> Any:
    if isinstance(item, Mapping):
        return dict(item["pairs"]) if set(item) == {"pairs"} else dict(item)
    return tuple(map(_value, item)) if isinstance(item, list) else item
