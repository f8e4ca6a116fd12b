"""Bayesian CEVAE (Jesson et al. 2020): CEVAE with Monte Carlo dropout in its generative model."""

from rda_core.models.data import Shape
from rda_core.training.network import Network
from rda_plugins.cevae import CEVAE, LatentConfounder
from rda_plugins.dropout import MonteCarloDropout


class BCEVAE(MonteCarloDropout, CEVAE):
    def build(self, shape: Shape) -> Network:
        return LatentConfounder(self, shape, self.dropout)
