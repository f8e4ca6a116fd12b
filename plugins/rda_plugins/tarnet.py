"""TARNet (Shalit, Johansson and Sontag 2017): a shared encoder, and one head for each arm."""

from torch import nn

from rda_core.models.data import Shape
from rda_core.models.neural import NeuralBackbone
from rda_core.training.layers import ArmHeads, mlp
from rda_core.training.network import Network


class TARNet(NeuralBackbone):
    width: int = 64
    depth: int = 3
    head_width: int = 64
    head_depth: int = 2

    def build(self, shape: Shape) -> Network:
        return Network(*self.parts(shape))

    def parts(self, shape: Shape, dropout: float = 0.0) -> tuple[nn.Module, nn.Module]:
        """The encoder and the heads, for the models that add to TARNet."""
        return (
            mlp(shape.features, self.width, self.depth, dropout=dropout),
            ArmHeads(self.width, shape.arms, self.head_width, self.head_depth, dropout),
        )
