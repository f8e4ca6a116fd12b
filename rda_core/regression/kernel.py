"""A Matérn kernel with a length scale for each column, and the search for those scales."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from rda_core.protocols import Array

# The marginal likelihood is cubic in rows, so it is climbed on batches.
_BATCH_ROWS = 500
_STEPS = 60
_RATE = 0.27
# The precisions of the Gaussian priors on the logarithms of the scales and of the variances.
_SCALE_PULL, _VARIANCE_PULL = 0.1, 0.3
# As a share of the signal. Less would leave a covariance singular in single precision.
_LEAST_NOISE = 2e-4


@dataclass(frozen=True)
class Kernel:
    """`variance` times the Matérn 5/2 correlation of inputs that are multiplied by `scales`."""

    scales: Array
    variance: float

    def __call__(self, first: Array, second: Array) -> Array:
        return self.with_slope(first, second)[0]

    def with_slope(self, first: Array, second: Array) -> tuple[Array, Array]:
        """The covariances, and six times their rate of fall with the squared distance."""
        first, second = first * self.scales, second * self.scales
        squares = first @ (-2 * second.T)
        squares += np.einsum("ij,ij->i", first, first)[:, None]
        squares += np.einsum("ij,ij->i", second, second)
        slope = np.sqrt(np.abs(squares, out=squares))
        decay = np.exp(float(np.log(self.variance)) - slope)
        slope += 1
        slope *= decay
        squares *= decay
        squares /= 3
        squares += slope
        return squares, slope


@dataclass(frozen=True)
class Observations:
    """`contrasts` code each row's arm, and `precision` is relative to the noise's."""

    inputs: Array
    contrasts: Array
    outcome: Array
    precision: Array
    cluster: Array | None

    def __getitem__(self, rows: Array) -> "Observations":
        parts = self.inputs, self.contrasts, self.outcome, self.precision
        inputs, contrasts, outcome, precision = (part[rows] for part in parts)
        cluster = None if self.cluster is None else self.cluster[rows]
        return Observations(inputs, contrasts, outcome, precision, cluster)

    @property
    def same_cluster(self) -> Array | float:
        if self.cluster is None:
            return 0.0
        return np.asarray(self.cluster[:, None] == self.cluster, dtype=np.float32)


@dataclass(frozen=True)
class Covariance:
    """Of baseline(x) + contrasts · effect(x) + what a cluster's rows share + noise."""

    baseline: Kernel
    effect: Kernel
    noise: float
    cluster_variance: float


def learn_covariance(
    rows: Observations, owners: Array, signal: float, rng: np.random.Generator
) -> Covariance:
    """Climb the marginal likelihood by Adam, from a baseline whose variance is `signal`.

    The outcome is standardised. Inputs with the same entry in `owners` share a length scale.
    """
    columns, count = owners.max() + 1, len(rows.outcome)
    variances = [signal, signal / 7, 1 - signal, 0.1]
    start = np.log(np.r_[np.full(2 * columns, 2 / columns), variances])
    pull = np.r_[np.full(2 * columns, _SCALE_PULL), np.full(4, _VARIANCE_PULL)]
    logs, momentum, size = start.copy(), np.zeros(len(start)), np.zeros(len(start))
    rows_each = min(count, _BATCH_ROWS)
    # Batches overlap a little, so that each is full whatever the number of rows.
    firsts = np.linspace(0, count - rows_each, -(-count // rows_each)).astype(int)
    for step in range(_STEPS):
        if step % len(firsts) == 0:
            order = rng.permutation(count)
            if rows.cluster is not None:
                order = np.argsort(order[rows.cluster % count], kind="stable")
        batch = rows[order[firsts[step % len(firsts)] :][:rows_each]]
        gradient = likelihood_gradient(_unpacked(logs, owners), batch, owners)
        gradient -= pull * (logs - start) * rows_each / count
        momentum += 0.3 * (gradient - momentum)
        size += max(0.1, 1 / (step + 1)) * (gradient**2 - size)
        logs += _RATE * min(1, 2.5 * (1 - step / _STEPS)) * momentum / (np.sqrt(size) + 0.01)
    return _unpacked(logs, owners)


def likelihood_gradient(covariance: Covariance, rows: Observations, owners: Array) -> Array:
    """In the logarithms of each kernel's squared scales, and then of the four variances."""
    inputs, same_arm, same_cluster = (
        rows.inputs,
        rows.contrasts @ rows.contrasts.T,
        rows.same_cluster,
    )
    baseline, baseline_slope = covariance.baseline.with_slope(inputs, inputs)
    effect, effect_slope = covariance.effect.with_slope(inputs, inputs)
    effect *= same_arm
    effect_slope *= same_arm
    # Each arm's own mean has a prior variance near 1.
    total = same_arm
    for part in (baseline, effect, 1 + covariance.cluster_variance * same_cluster):
        total += part
    total[np.diag_indices(len(total))] += covariance.noise / rows.precision
    precision = inverse(total)
    solved = precision @ rows.outcome
    surprise = np.subtract(np.outer(solved, solved), precision, out=total)
    in_scales = []
    for kernel, slope in ((covariance.baseline, baseline_slope), (covariance.effect, effect_slope)):
        slope *= surprise
        spread = slope.sum(1) @ inputs**2 - np.einsum("ij,ij->j", inputs, slope @ inputs)
        in_scales.append(-np.bincount(owners, spread * kernel.scales**2) / 3)
    in_variances = [
        np.vdot(surprise, baseline),
        np.vdot(surprise, effect),
        covariance.noise * (surprise.diagonal() / rows.precision).sum(),
        covariance.cluster_variance * np.vdot(surprise, same_cluster)
        if rows.cluster is not None
        else 0,
    ]
    return np.asarray(np.concatenate([*in_scales, in_variances]) / 2)


def inverse(matrix: Array) -> Array:
    """Of a covariance, in its own precision wherever that is enough."""
    factorise, invert = lapack.get_lapack_funcs(("potrf", "potri"), (matrix,))
    factor, failed = factorise(matrix.T, lower=1)
    if failed:
        return np.asarray(np.linalg.inv(matrix.astype(float)), dtype=matrix.dtype)
    half = invert(factor, lower=1, overwrite_c=1)[0]
    full = half + half.T
    np.fill_diagonal(full, half.diagonal())
    return np.asarray(full)


def _unpacked(logs: Array, owners: Array) -> Covariance:
    scales = np.exp(logs[:-4] / 2).astype(np.float32).reshape(2, -1)[:, owners]
    baseline, effect, noise, shared = np.exp(logs[-4:]).tolist()
    noise += _LEAST_NOISE * (1 + baseline + effect)
    return Covariance(Kernel(scales[0], baseline), Kernel(scales[1], effect), noise, shared)
