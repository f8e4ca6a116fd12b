"""TEDVAE (Zhang, Liu and Li 2021): latent factors split into those that cause only the treatment,
those that confound, and those that cause only the outcome."""

from torch import Tensor, nn

from rda_core.models.data import Shape
from rda_core.models.neural import NeuralBackbone
from rda_core.training.layers import ArmHeads
from rda_core.training.network import Batch, Network
from rda_plugins.variational import CovariateDecoder, GaussianEncoder, divergence, draw


class LastFactors(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, factors: Tensor) -> Tensor:
        return factors[:, -self.count :]


class Disentangled(Network):
    """The encoding holds the instrumental, the confounding and the risk factors, in that order."""

    encoder: GaussianEncoder

    def __init__(self, model: "TEDVAE", shape: Shape) -> None:
        sizes, of_outcome = (model.width, model.depth), model.confounding + model.risk
        latent = model.instrumental + of_outcome
        super().__init__(
            GaussianEncoder(shape.features, *sizes, latent),
            nn.Sequential(LastFactors(of_outcome), ArmHeads(of_outcome, shape.arms, *sizes)),
        )
        self.covariates = CovariateDecoder(shape, latent, *sizes)
        self.treatment = nn.Linear(model.instrumental + model.confounding, shape.arms)
        self.alpha_t, self.alpha_y = model.alpha_t, model.alpha_y

    def loss(self, batch: Batch) -> Tensor:
        gaussians = self.encoder.gaussians(batch.features)
        factors = draw(gaussians)
        bound: Tensor = self.covariates(factors, batch) + batch.mean(divergence(gaussians))
        batch.record("negative ELBO", bound)
        treatment = batch.arm_errors(self.treatment(factors[:, : self.treatment.in_features]))
        # Dividing by alpha_y keeps the outcome's loss on the scale that hooks expect.
        others = (bound + self.alpha_t * batch.mean(treatment)) / self.alpha_y
        return batch.mean(batch.errors(self.head(factors))) + others


class TEDVAE(NeuralBackbone):
    """`alpha_t` and `alpha_y` weigh predicting the treatment and the outcome against the ELBO."""

    instrumental: int = 5
    confounding: int = 15
    risk: int = 5
    alpha_t: float = 10.0
    alpha_y: float = 100.0
    width: int = 64
    depth: int = 2

    def build(self, shape: Shape) -> Network:
        return Disentangled(self, shape)
