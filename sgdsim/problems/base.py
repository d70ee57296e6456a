"""What every problem does, and what it may know about itself."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
from jax import Array

from sgdsim.checks import Floats
from sgdsim.noise import Draw
from sgdsim.problems import probing, solvers
from sgdsim.pytree import Frozen, Tree

if TYPE_CHECKING:
    from sgdsim.theory.expansion import Expansion

Formulas = Mapping[str, Callable[[], Any]]


@dataclasses.dataclass(frozen=True)
class StationaryLaw:
    """What is known of the law to which constant-step SGD converges."""

    mixing_time: float | None = None
    """The steps in which a chain forgets its start by a factor e."""
    spread: float = 0.0
    """A typical distance from the optimum, or 0 if that is not known."""
    exact: Formulas = dataclasses.field(default_factory=dict)
    """The value of each statistic that has a formula."""
    asymptotic: Formulas = dataclasses.field(default_factory=dict)
    """The limits for small step sizes of statistics that have no exact formula."""
    has_moment: Callable[[int], bool | None] = lambda order: None
    """Whether the moment of a given order is finite; None where that is not known."""
    factor: Callable[[], Floats] | None = None
    """Where the law is exactly Gaussian, its `theory.stationary_factor`."""
    fits_float32: bool = False
    """Whether the centred problem's scales leave float32 rounding far below any error bar."""


class Problem(Frozen):
    """A stochastic loss. Subclasses give `sample` and `loss`, and whatever else they know."""

    if TYPE_CHECKING:

        @property
        def optimum(self) -> Tree:
            """The minimiser theta*, or None if it is not known."""

    def sample(self, draw: Draw) -> Tree:
        """The data of one step."""
        raise NotImplementedError

    def loss(self, theta: Tree, sample: Tree) -> Array:
        """The loss on one sample."""
        raise NotImplementedError

    def gradient(self, theta: Tree, sample: Tree) -> Tree:
        """The gradient of `loss`."""
        return jax.grad(self.loss)(theta, sample)

    def project(self, theta: Tree) -> Tree:
        """The nearest feasible point."""
        return theta

    def full_gradient(self, theta: Tree) -> Tree:
        """The expected gradient, where it is cheap and the samples are independent."""
        raise NotImplementedError

    def excess_risk(self, theta: Tree) -> Array:
        """The expected loss, less its minimum."""
        raise NotImplementedError

    def risk(self, theta: Tree, draw: Draw) -> Array:
        """What a curve records, under `risk_name`: exact, or unbiased on fresh samples."""
        return self.excess_risk(theta)

    @property
    def risk_name(self) -> str:
        """The name of that curve, which is "loss" where the minimum is not known."""
        return "excess_risk"

    def has_moment(self, order: int) -> bool | None:
        """Whether the noise leaves that moment finite under any optimizer; None if it depends."""
        return None

    @property
    def has_stationary_law(self) -> bool:
        """False where some direction is flat, so that chains may wander for ever."""
        return True

    def stationary_law(self, step_size: float, momentum: float = 0.0) -> StationaryLaw:
        """What is known of constant-step SGD. It refuses a step size known to be unstable."""
        return StationaryLaw()

    def moments_at(self, step_size: float, momentum: float) -> Callable[[int], bool | None]:
        """`StationaryLaw.has_moment`, for the risk of a problem that may have flat directions."""
        if self.has_stationary_law:
            return self.stationary_law(step_size, momentum).has_moment
        return self.has_moment

    @property
    def period(self) -> int:
        """The steps after which reshuffled epochs are in phase again; 1 for independent samples."""
        return 1

    def restart_formulas(self, step_size: float, previous_step_size: float, steps: int) -> Formulas:
        """The exact values of a restart, where there are any."""
        return {}

    @property
    def suggested_step_size(self) -> float:
        """A stable first step size; by default 1 / (2 L), for samples of curvature L."""
        return 0.5 / probing.sample_curvature(self)

    @property
    def roughness(self) -> str | None:
        """Why the theory of smooth losses and independent samples fails here, if it does."""
        return None

    def expansion(self) -> "Expansion":
        """The stationary law's coefficients in the step size, where they need no sampling."""
        raise NotImplementedError

    def objective(self) -> solvers.Objective:
        """The risk up to a constant, in the form from which a constrained optimum is found."""
        return solvers.differentiated(self.excess_risk, self.start)

    def centred(self) -> tuple[Self, Floats]:
        """The problem in theta - origin, which keeps digits near a far optimum, and the origin."""
        return self, np.zeros(self.dim)

    def knows(self, method: str) -> bool:
        """Whether this problem provides an optional method, such as ``"excess_risk"``."""
        return getattr(type(self), method) is not getattr(Problem, method)

    def is_cheap(self, method: str) -> bool:
        """Whether an optional method is there, and costs so little that each step may call it."""
        return self.knows(method)

    @property
    def centre(self) -> Tree:
        """The best known point, from which a burn-in starts."""
        return self.start if self.optimum is None else self.optimum

    @property
    def start(self) -> Tree:
        """Where a run starts unless it is told otherwise."""
        return jax.tree.map(np.zeros_like, self.optimum)

    @property
    def dim(self) -> int:
        """The number of parameters."""
        return sum(leaf.size for leaf in jax.tree.leaves(self.optimum))

    def describe(self) -> dict[str, Any]:
        """The arguments that make this problem, to be kept with its results."""
        return {"name": type(self).__name__, "dim": self.dim}

    def __repr__(self) -> str:
        shown = {k: v for k, v in self.describe().items() if k != "name" and v is not None}
        with np.printoptions(threshold=8, edgeitems=2, precision=4):
            text = ", ".join(f"{k}={' '.join(str(v).split())}" for k, v in shown.items())
        return f"{type(self).__name__}({text})"
