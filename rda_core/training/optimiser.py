"""AdamW over one flat vector, because a small network's step is otherwise mostly overhead."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw


class Adam:
    """While it lives, each trainable parameter is a view of `values`."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        learning_rate: float,
        weight_decay: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.values = nn.utils.parameters_to_vector(self._parameters).detach()
        nn.utils.vector_to_parameters(self.values, self._parameters)
        self.learning_rate, self.steps = learning_rate, 0
        self._weight_decay, self._betas = weight_decay, betas
        self._moments = torch.zeros_like(self.values), torch.zeros_like(self.values)
        self._step = torch.zeros((), dtype=torch.float32, device=self.values.device)

    def step(self, loss: Tensor) -> None:
        """Descend the loss, in these parameters only."""
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        adamw(
            [self.values],
            [torch.cat([gradient.reshape(-1) for gradient in gradients])],
            [self._moments[0]],
            [self._moments[1]],
            [],
            [self._step],
            fused=True,
            amsgrad=False,
            beta1=self._betas[0],
            beta2=self._betas[1],
            lr=self.learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
        self.steps += 1

    def release(self) -> None:
        """Give each parameter its own memory again, so that it copies and pickles alone."""
        for parameter in self._parameters:
            parameter.data = parameter.data.clone()
