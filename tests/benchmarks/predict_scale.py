"""Time and peak memory of `rda predict`, from start to exit, on files of corrupted rows.

Run as `python tests/benchmarks/predict_scale.py [BACKBONE]`. It needs Linux, and 1 GB of temporary
files.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# A longer file repeats this many rows.
DISTINCT_ROWS = 1_000_000
FILES = ((1_000, "csv"), (1_000_000, "csv"), (1_000_000, "parquet"), (10_000_000, "parquet"))


def prepare(folder, backbone):
    import pyarrow as pa

    import rda_core as rda
    from rda_core.bench.corruptions import paper
    from rda_core.bench.ihdp import ihdp
    from rda_core.table.io.writing import write_chunks

    study = ihdp()
    model = rda.backbone(backbone).fit(study.X, study.y, treatment=study.treatment)
    clean = study.X.sample(DISTINCT_ROWS, replace=True, random_state=0, ignore_index=True)
    runtime = paper(clean, 0.2, 0, study.private)
    rda.save(rda.adapt(model, runtime), folder / "adapted.rda")
    table = pa.Table.from_pandas(runtime.assign(id=[f"{n:07}" for n in range(len(runtime))]))
    for rows, suffix in FILES:
        parts = (table[: rows - done] for done in range(0, rows, DISTINCT_ROWS))
        write_chunks(parts, folder / f"{rows}.{suffix}")


def measure(folder, rows, suffix):
    arguments = ["adapted.rda", f"{rows}.{suffix}", "--id", "id", "-o", f"effects.{suffix}"]
    started = time.perf_counter()
    command = subprocess.Popen(
        [sys.executable, "-m", "rda_core.cli", "predict", *arguments], cwd=folder
    )
    _, status, usage = os.wait4(command.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    backbone = sys.argv[1] if len(sys.argv) > 1 else "auto"
    with tempfile.TemporaryDirectory() as name:
        # A child's peak memory starts from its parent's, so this process stays small.
        preparation = multiprocessing.Process(target=prepare, args=[Path(name), backbone])
        preparation.start()
        preparation.join()
        figures = [measure(name, *file) for file in FILES]
    print(f"{'rows':>10} {'file':8} {'seconds':>8} {'CPU':>8} {'peak MB':>8}")
    for (rows, suffix), (seconds, cpu, peak) in zip(FILES, figures, strict=True):
        print(f"{rows:10,} {suffix:8} {seconds:8.1f} {cpu:8.1f} {peak:8.0f}")
