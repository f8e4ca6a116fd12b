"""Registers the built-in methods, as any other plugin would."""

from rda_core.hookspecs import Offers, hookimpl


@hookimpl
def rda_methods() -> Offers:
    return {
        "adversary": "rda_core.methods.adversary:Adversary",
        "auto": "rda_core.methods.auto:Auto",
        "integrate": "rda_core.methods.integrate:Integrate",
        "replay": "rda_core.methods.replay:Replay",
        "restore": "rda_core.methods.restore:Restore",
    }
