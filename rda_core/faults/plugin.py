"""Registers the built-in faults, as any other plugin would."""

from rda_core.hookspecs import Offers, hookimpl


@hookimpl
def rda_faults() -> Offers:
    return {
        "BadJoin": "rda_core.faults.bad_join:BadJoin",
        "Banded": "rda_core.faults.banded:Banded",
        "Capped": "rda_core.faults.capped:Capped",
        "Default": "rda_core.faults.default:Default",
        "Flipped": "rda_core.faults.flipped:Flipped",
        "Impossible": "rda_core.faults.impossible:Impossible",
        "Noise": "rda_core.faults.noise:Noise",
        "Offset": "rda_core.faults.offset:Offset",
        "Recoded": "rda_core.faults.recoded:Recoded",
        "Renamed": "rda_core.faults.renamed:Renamed",
        "Replaced": "rda_core.faults.replaced:Replaced",
        "Rounded": "rda_core.faults.rounded:Rounded",
        "Swapped": "rda_core.faults.swapped:Swapped",
        "Unit": "rda_core.faults.unit:Unit",
    }
