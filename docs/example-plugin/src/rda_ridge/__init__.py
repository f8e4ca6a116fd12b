"""The plugin's entry point. It names what it offers as text, so listing plugins stays quick."""

from rda_core import hookimpl


@hookimpl
def rda_backbones():
    return {"ridge": "rda_ridge.backbone:RidgePerArm"}


@hookimpl
def rda_faults():
    return {"Unsigned": "rda_ridge.fault:Unsigned"}
