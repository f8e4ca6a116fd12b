"""Runtime domain adaptation for treatment-effect estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# The subpackage of this name comes first, so that the function is the one that stays.
import rda_core.methods  # noqa: F401
from rda_core.registry import methods as methods

if TYPE_CHECKING:
    from rda_core import faults as faults
    from rda_core import testing as testing
    from rda_core.adaptation.adapt import adapt as adapt
    from rda_core.adaptation.adapted import AdaptedModel as AdaptedModel
    from rda_core.bench.runner import benchmark as benchmark
    from rda_core.hookspecs import hookimpl as hookimpl
    from rda_core.models.backbone import Backbone as Backbone
    from rda_core.models.neural import NeuralBackbone as NeuralBackbone
    from rda_core.population.average import average_effect as average_effect
    from rda_core.population.dica import DICA as DICA
    from rda_core.population.invariance import invariant_columns as invariant_columns
    from rda_core.population.predictors import CRLR as CRLR
    from rda_core.population.predictors import DGBR as DGBR
    from rda_core.population.shift_weights import shift_weights as shift_weights
    from rda_core.population.stable import stable_weights as stable_weights
    from rda_core.protocols import Capabilities as Capabilities
    from rda_core.protocols import EffectModel as EffectModel
    from rda_core.protocols import Encoder as Encoder
    from rda_core.protocols import Foreign as Foreign
    from rda_core.protocols import Head as Head
    from rda_core.protocols import RDAWarning as RDAWarning
    from rda_core.protocols import StaleError as StaleError
    from rda_core.registry import backbone as backbone
    from rda_core.registry import backbones as backbones
    from rda_core.report.diagnose import diagnose as diagnose
    from rda_core.report.evaluate import evaluate as evaluate
    from rda_core.storage.models import load as load
    from rda_core.storage.models import save as save
    from rda_core.training.adversary import SecondStageAdversary as SecondStageAdversary
    from rda_core.training.hooks import TrainingHook as TrainingHook
    from rda_core.training.network import Network as Network

# Names load on first use, so that `rda --help` imports neither NumPy nor torch.
_HOMES = {
    "AdaptedModel": "adaptation.adapted",
    "Backbone": "models.backbone",
    "Capabilities": "protocols",
    "EffectModel": "protocols",
    "Encoder": "protocols",
    "Head": "protocols",
    "Network": "training.network",
    "NeuralBackbone": "models.neural",
    "RDAWarning": "protocols",
    "StaleError": "protocols",
    "SecondStageAdversary": "training.adversary",
    "benchmark": "bench.runner",
    "average_effect": "population.average",
    "shift_weights": "population.shift_weights",
    "stable_weights": "population.stable",
    "invariant_columns": "population.invariance",
    "CRLR": "population.predictors",
    "DGBR": "population.predictors",
    "DICA": "population.dica",
    "Foreign": "protocols",
    "TrainingHook": "training.hooks",
    "adapt": "adaptation.adapt",
    "backbone": "registry",
    "backbones": "registry",
    "diagnose": "report.diagnose",
    "evaluate": "report.evaluate",
    "hookimpl": "hookspecs",
    "load": "storage.models",
    "save": "storage.models",
}


def __getattr__(name: str) -> Any:
    if name in ("faults", "testing"):
        return import_module(f"rda_core.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'rda_core' has no attribute {name!r}")
    return getattr(import_module(f"rda_core.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, "faults", "methods", "testing"])
