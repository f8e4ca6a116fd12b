"""A column's codes as their value labels, or as numbers without the codes for "no answer"."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from rda_core.table.cells import NO_ANSWER_WORDS, spelling
from rda_core.table.io.source import TEXT

Labels = Mapping[float | str, str]


def are_levels(codes: pa.ChunkedArray, labels: Labels) -> bool:
    """Whether most of the answers have a label. An amount has one on a few values at most."""
    answers = pc.unique(as_amounts(codes, labels)).drop_null().to_pylist()
    return sum(code in labels for code in answers) > len(answers) / 2


def as_labels(codes: pa.ChunkedArray, labels: Labels) -> pa.DictionaryArray:
    """A category. A code without a label stands for itself, and two codes never share one."""
    distinct, uses = pc.unique(codes).drop_null(), Counter(labels.values())
    names = [
        f"{label} ({spelling(code)})" if uses[label] > 1 else label
        for code in distinct.to_pylist()
        for label in [labels.get(code, spelling(code))]
    ]
    return pa.array(names, TEXT).take(pc.index_in(codes, distinct)).dictionary_encode()


def as_amounts(codes: pa.ChunkedArray, labels: Labels) -> pa.ChunkedArray:
    distinct = pc.unique(codes).drop_null().to_pylist()
    gaps = [code for code in distinct if spelling(labels.get(code, code)) in NO_ANSWER_WORDS]
    return pc.if_else(pc.is_in(codes, pa.array(gaps, codes.type)), None, codes) if gaps else codes
