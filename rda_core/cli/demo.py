"""`rda demo`."""

from collections.abc import Iterator
from typing import Any

import click

from rda_core.cli import options
from rda_core.cli.output import say, show, show_json

_BACKBONES = ("tarnet", "econml-t-learner")
_TITLES = {
    "zero_filled": "Zero-filled",
    "adversary": "Adversary",
    "adapted": "Default adapt",
    "clean": "Clean rows",
}


@click.command()
@click.option(
    "--level",
    type=click.FloatRange(0, 1),
    default=0.2,
    show_default=True,
    help="The chance that a private cell is falsified, and again that it is dropped.",
)
@click.option(
    "--replications",
    type=click.IntRange(1),
    default=6,
    show_default=True,
    help="How many simulated outcomes to average over.",
)
@click.option("-b", "--backbone", "backbones", multiple=True, help="Compare these backbones.")
@options.seed
@options.as_json
def demo(
    level: float, replications: int, backbones: tuple[str, ...], seed: int, as_json: bool
) -> None:
    """See adaptation at work on embedded data, in under a minute.

    Fits TARNet and an econml learner to the IHDP covariates with Hill's response surface B,
    corrupts the private columns of held-out rows, and scores the effects against the true ones.
    Then it swaps two columns, and shows that fault found and undone.
    """
    say("Fitting to IHDP, corrupting the held-out rows, and adapting to them.")
    import pandas as pd

    from rda_core.bench.ihdp import PRIVATE
    from rda_core.progress import track
    from rda_core.report.text import text_table

    runs = [(name, seed + n) for n in range(replications) for name in backbones or _BACKBONES]
    errors = pd.DataFrame(
        {"backbone": name, **dict(_errors(name, level, run))} for name, run in track(runs, "Demo")
    )
    means = errors.groupby("backbone", sort=False).mean()
    mishap = _pipeline_fault((backbones or _BACKBONES)[0], seed)
    if as_json:
        scores = {"root_pehe": means.to_dict("index"), "pipeline_fault": mishap}
        return show_json({"level": level, "replications": replications, **scores})
    rows = [[name, *(f"{error:.3f}" for error in row)] for name, row in means.iterrows()]
    return show(
        f"Corrupted columns: {', '.join(PRIVATE)}.",
        f"Each cell was falsified with chance {level:g}, then dropped with the same chance.",
        "",
        f"Root-PEHE, the error of each row's effect (mean of {replications}; lower is better):",
        "",
        *text_table(["Backbone", *(_TITLES[name] for name in means)], rows, range(1, 5)),
        "",
        "The last column is the same model's error before the rows were corrupted.",
        "",
        f"Then a pipeline fault that nobody announced: {mishap['made']}.",
        f"adapt found: {'; '.join(mishap['found']) or 'nothing'}.",
        f"Root-PEHE is {mishap['unadapted']:.3f} as sent, {mishap['adapted']:.3f} adapted and "
        f"{mishap['clean']:.3f} on clean rows.",
    )


def _pipeline_fault(name: str, seed: int) -> dict[str, Any]:
    import numpy as np

    from rda_core import adapt, backbone
    from rda_core.bench.ihdp import ihdp
    from rda_core.faults.swapped import Swapped

    training, runtime = ihdp(seed).split(seed)
    model = backbone(name, random_state=seed)
    model.fit(training.X, training.y, treatment=training.treatment)
    fault = Swapped("bw", "preterm")
    X = fault.apply(runtime.X, np.random.default_rng(seed))
    adapted = adapt(model, X, random_state=seed)
    effects = {
        "unadapted": model.effect(X),
        "adapted": adapted.effect(X),
        "clean": model.effect(runtime.X),
    }
    errors = {
        way: float(np.sqrt(np.mean((own - runtime.effect) ** 2))) for way, own in effects.items()
    }
    return {"made": str(fault), "found": [str(each) for each in adapted.faults], **errors}


def _errors(name: str, level: float, seed: int) -> Iterator[tuple[str, float]]:
    import numpy as np

    from rda_core import adapt, backbone
    from rda_core.bench.baselines import Filled
    from rda_core.bench.corruptions import paper
    from rda_core.bench.ihdp import ihdp

    study = ihdp(seed)
    training, runtime = study.split(seed)
    X = paper(runtime.X, level, seed, study.private)
    model = backbone(name, random_state=seed)
    model.fit(training.X, training.y, treatment=training.treatment)
    effects = {
        "zero_filled": Filled(model, lambda rows: rows).effect(X),
        "adversary": adapt(model, X, method="adversary", random_state=seed).effect(X),
        "adapted": adapt(model, X, random_state=seed).effect(X),
        "clean": model.effect(runtime.X),
    }
    for way, effect in effects.items():
        yield way, float(np.sqrt(np.mean((effect - runtime.effect) ** 2)))
