"""Bayesian TARNet (Jesson et al. 2020): TARNet with Monte Carlo dropout."""

from rda_core.models.data import Shape
from rda_core.training.network import Network
from rda_plugins.dropout import MonteCarloDropout
from rda_plugins.tarnet import TARNet


class BTARNet(MonteCarloDropout, TARNet):
    def build(self, shape: Shape) -> Network:
        return Network(*self.parts(shape, self.dropout))
