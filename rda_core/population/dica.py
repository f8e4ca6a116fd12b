"""Domain-invariant component analysis (Muandet, Balduzzi and Schölkopf 2013).

The paper solves (1/n) C B = (KQK + K + λI) B Γ, with matrices of rows by rows. K is the centred
kernel of the rows, and tr(KQ) the variance of the environments' means in its space. C is K² without
an outcome, and L (L + nεI)⁻¹ K² with one whose kernel is L. Here K = ZZ' for Nyström features Z,
and multiplying by Z' leaves the same problem in W = Z'B, whose size does not grow with the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.kernel_approximation import Nystroem
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from rda_core.detection.units import check_units
from rda_core.models.backbone import as_seed
from rda_core.population.invariance import number_environments, take_column
from rda_core.population.predictors import read_classes
from rda_core.population.tables import Covariates
from rda_core.protocols import Array, warn
from rda_core.regression.linear import standardised
from rda_core.restoration.averaging import average
from rda_core.table.frames import as_frame, header
from rda_core.table.labels import Arms, Labels, check_indexes, read_numbers, read_vector
from rda_core.threads import single_threaded

_BATCH_ROWS = 4_096
_OUTCOME_LANDMARKS = 32
# The paper's ε: a function of the outcome that varies less than this counts for little.
_OUTCOME_RIDGE = 1e-3
# An eigenvalue below this share of the largest is rounding error.
_NEGLIGIBLE = 1e-10


class DICA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Kernel components that tell about the outcome, and whose means agree between environments.

    It reads tables as a backbone does, averages over what missing cells could be, and keeps no
    training row. The first component has variance 1, and the others less, as their eigenvalues do.

    Parameters
    ----------
    n_components : int
        The most to keep. An outcome of k classes gives k - 1 at most.
    supervised : bool
        False is the paper's UDICA, which keeps the rows' variance and ignores the outcome.
    invariance : float
        The weight on the variance between environments. The paper's is 1, and 0 ignores them.
    ridge : float
        The paper's λ. A larger one gives smoother components.
    kernel : {"rbf", "linear"}
    gamma : float, optional
        Multiplies the squared distances, or the products, of the standardised features. The
        default is 1 over their mean squared distance.
    n_landmarks : int
        The rank of the kernel's approximation.
    random_state : int or None
        Seeds the landmarks and the draws for gaps.

    Attributes
    ----------
    eigenvalues_ : ndarray
        One for each component, the largest first.
    environment_share_ : ndarray
        The variance of each component's mean between environments, over its whole variance.

    Examples
    --------
    >>> model = make_pipeline(rda.DICA(), RidgeCV()).fit(X, y, dica__environment="hospital")
    >>> components = rda.DICA(supervised=False).fit_transform(X, environment=hospital)
    """

    def __init__(
        self,
        n_components: int = 8,
        *,
        supervised: bool = True,
        invariance: float = 1_000.0,
        ridge: float = 1.0,
        kernel: Literal["rbf", "linear"] = "rbf",
        gamma: float | None = None,
        n_landmarks: int = 300,
        random_state: int | None = 0,
    ) -> None:
        self.n_components, self.supervised = n_components, supervised
        self.invariance, self.ridge, self.kernel, self.gamma = invariance, ridge, kernel, gamma
        self.n_landmarks, self.random_state = n_landmarks, random_state

    def fit(self, X: Any, y: Any = None, *, environment: Any = None) -> Self:
        """Learn the components.

        Parameters
        ----------
        X : table
            The covariates. They may have gaps.
        y : one value per row, optional
            The outcome: numbers, or classes as text or categories.
        environment : str, or one label per row, optional
            Each row's environment, or the name of the column of `X` that has it, which is then
            no covariate. Without it, all rows share one.

        Returns
        -------
        self
        """
        self._check_parameters(y)
        check_indexes({"X": X, "the outcome": y, "the environment": environment})
        frame, is_named = as_frame(X)
        if isinstance(environment, str):
            X, environment = take_column(frame, environment)
        covariates, count = Covariates.read(X, as_seed(self.random_state)), len(frame)
        if environment is not None:
            place = number_environments(read_vector(environment, "the environment", count))
        else:
            place = np.zeros(count, dtype=int)
            if self.invariance:
                warn("no environment was given, so nothing is made invariant; pass environment=")
        outcome, outcome_map = _read_outcome(y, count) if self.supervised else (0.0 * place, None)
        labels = Labels(Arms(tuple(range(place.max() + 1))), place, outcome, np.ones(count))
        features = covariates.completions(labels)[0]
        with single_threaded():
            kernel_map = self._kernel_map(covariates, features)
            moments = _Moments.of(kernel_map, features, outcome_map, outcome, place)
            eigenvalues, directions = moments.solve(self.invariance, self.ridge, self.n_components)
        self.kernel_map_, self.eigenvalues_, self.directions_ = kernel_map, eigenvalues, directions
        self.centre_ = moments.mean @ directions
        between = np.mean((moments.departures @ directions) ** 2, axis=0)
        self.environment_share_ = between * eigenvalues[0] / eigenvalues
        self.schema_, self.posterior_ = covariates.schema, covariates.posterior
        self.scaling_, self.n_features_in_ = covariates.scaling, frame.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if is_named:
            self.feature_names_in_ = np.array(header(frame), dtype=object)
        return self

    def transform(self, X: Any) -> Array:
        """Each row's components. They need no environment.

        Parameters
        ----------
        X : table
            Covariates, matched by name. Cells and columns may be missing.

        Returns
        -------
        ndarray of shape (rows, components)
        """
        check_is_fitted(self, "directions_")
        rows = self.schema_.encode(X)
        check_units(self.schema_, self.posterior_, rows)
        return average(self.posterior_, rows, self._components, self._n_features_out)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.supervised
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def _components(self, clean: Array) -> Array:
        (center, scale), parts = self.scaling_, []
        for batch in gen_batches(len(clean), _BATCH_ROWS):
            features = (self.schema_.features(clean[batch]) - center) / scale
            parts.append(self.kernel_map_.transform(features) @ self.directions_)
        return np.asarray(np.concatenate(parts) - self.centre_)

    def _kernel_map(self, covariates: Covariates, features: Array) -> Nystroem:
        """Its landmarks are made-up rows from the profile, so that it holds no real one."""
        rng = np.random.default_rng(covariates.seed)
        landmarks = covariates.features(covariates.source.profile.sample(self.n_landmarks, rng))
        gamma = self.gamma or 0.5 / features.var(0).sum()
        # scikit-learn's linear kernel takes no gamma, and this polynomial one is the same with it.
        kernel = {"kernel": "poly", "degree": 1, "coef0": 0} if self.kernel == "linear" else {}
        return _nystroem(landmarks, gamma=gamma, **kernel)

    def _check_parameters(self, y: Any) -> None:
        for name in ("n_components", "n_landmarks"):
            if not isinstance(value := getattr(self, name), Integral) or int(value) < 1:
                raise ValueError(f"{name} must be a whole number from 1, got {value!r}")
        for name in ("invariance", "ridge"):
            if not (isinstance(value := getattr(self, name), Real) and 0 <= float(value) < np.inf):
                raise ValueError(f"{name} must be a number from 0, got {value!r}")
        if not (self.gamma is None or (isinstance(self.gamma, Real) and 0 < self.gamma < np.inf)):
            raise ValueError(f"gamma must be None or a number above 0, got {self.gamma!r}")
        if self.kernel not in ("rbf", "linear"):
            raise ValueError(f"kernel must be 'rbf' or 'linear', got {self.kernel!r}")
        if self.supervised and y is None:
            raise ValueError(
                "DICA requires y to be passed, but the target y is None; "
                "without an outcome, pass supervised=False"
            )


@dataclass(frozen=True)
class _Moments:
    """All that the eigenproblem needs of the `count` rows' kernel features Z.

    `scatter` is Z'Z after centring. `departures` has each environment's mean less the mean of
    those means. With an outcome, `explained` times its transpose is Z'L (L + nεI)⁻¹ Z.
    """

    count: int
    mean: Array
    scatter: Array
    departures: Array
    explained: Array | None

    @classmethod
    def of(
        cls,
        kernel_map: Nystroem,
        features: Array,
        outcome_map: Callable[[Array], Array] | None,
        outcome: Array,
        place: Array,
    ) -> Self:
        count, rank, sizes = len(place), kernel_map.n_components, np.bincount(place)
        products: Any = 0.0
        sums: Any = 0.0
        for batch in gen_batches(count, _BATCH_ROWS):
            joined = kernel_map.transform(features[batch])
            if outcome_map is not None:
                joined = np.column_stack([joined, outcome_map(outcome[batch])])
            products += joined.T @ joined
            sums += (np.arange(len(sizes))[:, None] == place[batch]) @ joined
        mean, means = sums.sum(0) / count, sums[:, :rank] / sizes[:, None]
        scatter, explained = products - count * np.outer(mean, mean), None
        if outcome_map is not None:
            values, vectors = _eigen(scatter[rank:, rank:])
            explained = scatter[:rank, rank:] @ vectors / np.sqrt(values + count * _OUTCOME_RIDGE)
        return cls(count, mean[:rank], scatter[:rank, :rank], means - means.mean(0), explained)

    def solve(self, invariance: float, ridge: float, most: int) -> tuple[Array, Array]:
        """The leading eigenvalues, and their directions in the space of Z."""
        # In this basis, Z'Z is the diagonal `spread`.
        spread, basis = _eigen(self.scatter)
        departures = self.departures @ basis
        between = departures.T @ departures / len(departures)
        kept = np.diag(np.sqrt(spread)) if self.explained is None else basis.T @ self.explained
        penalty = invariance * spread[:, None] * between + np.diag(spread + ridge)
        candidates = np.linalg.solve(penalty, kept)
        values, vectors = np.linalg.eig((kept.T * spread) @ candidates / self.count)
        # The paper's C is not symmetric. A complex pair stands for the plane of its two parts.
        vectors, values = np.where(values.imag < 0, vectors.imag, vectors.real), np.abs(values)
        order = np.argsort(-values, kind="stable")[:most]
        order = order[values[order] > _NEGLIGIBLE * values.max()]
        values, directions = values[order], candidates @ vectors[:, order]
        directions *= np.sqrt(values / values[0] * self.count / (spread @ directions**2))
        return values, basis @ directions


def _eigen(scatter: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(scatter)
    is_kept = values > _NEGLIGIBLE * values[-1]
    return values[is_kept], vectors[:, is_kept]


def _nystroem(landmarks: Array, **kernel: Any) -> Nystroem:
    return Nystroem(n_components=len(landmarks), random_state=0, **kernel).fit(landmarks)


def _read_outcome(y: Any, count: int) -> tuple[Array, Callable[[Array], Array]]:
    """The outcome as numbers, and a map from those to features whose products are its kernel."""
    cells = read_vector(y, "the outcome", count).infer_objects()
    if not pd.api.types.is_numeric_dtype(cells):
        classes, codes = read_classes(cells)
        return codes.astype(float), lambda part: part[:, None] == np.arange(len(classes))
    outcome = standardised(read_numbers(cells, "the outcome", count))
    if not np.ptp(outcome):
        raise ValueError(f"the outcome does not vary: all {count} rows are {cells.iloc[0]}")
    landmarks = np.unique(np.quantile(outcome, np.linspace(0, 1, _OUTCOME_LANDMARKS)))
    kernel_map = _nystroem(landmarks[:, None], gamma=0.5)
    return outcome, lambda part: np.asarray(kernel_map.transform(part[:, None]))
