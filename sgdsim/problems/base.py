"""What every problem does, and what it may know about itself."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sgdsim.checks import Floats
from sgdsim.noise import Draw
from sgdsim.problems import probing, solvers
from sgdsim.problems.evidence import Evidence
from sgdsim.pytree import Frozen, Tree, static

if TYPE_CHECKING:
    from sgdsim.theory.expansion import Expansion

Formulas = Mapping[str, Callable[[], Any]]

RISK_SAMPLES = 16
"""How many fresh samples stand in for a formula of the risk."""

# A built-in gradient or loss may call the last two, so they too can change how chains move.
_MOVES = ("sample", "loss", "gradient", "project", "full_gradient", "excess_risk")
_THEORY = (
    *("stationary_law", "has_stationary_law", "moments_at", "has_moment"),
    *("restart_formulas", "expansion", "centred"),
)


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
    """A stochastic loss. Subclasses give `sample` and `loss`, and whatever else they know.

    A subclass of a built-in problem that changes how chains move inherits none of its theory.
    """

    altered: ClassVar[frozenset[str]] = frozenset()
    """The methods that move the chains, and that a subclass of a built-in problem has replaced."""
    _withdrawn: frozenset[str] = static(default=frozenset(), init=False)
    """The optional methods that are defined, but not to be trusted."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if any(map(_is_built_in, cls.__mro__[1:])) and not _is_built_in(cls):
            own = (name for name in _MOVES if _owner(cls, name) is not Problem)
            cls.altered = frozenset(name for name in own if not _is_built_in(_owner(cls, name)))
        stale = list(_THEORY) if cls.altered else []
        if "loss" in cls.altered:
            stale.append("gradient")  # a hand-written one is that of the old loss
        if cls.altered & {"sample", "loss"} and cls._check is Problem._check:
            stale += ["risk", "risk_name"]  # those below heed what the check finds
        for name in stale:
            if _is_built_in(_owner(cls, name)):
                setattr(cls, name, vars(Problem)[name])
        construct = cls.__init__

        @functools.wraps(construct)
        def construct_and_check(self: Problem, *arguments: Any, **options: Any) -> None:
            construct(self, *arguments, **options)
            if type(self) is cls:  # and so no subclass has fields still to set
                with np.errstate(all="ignore"):
                    self._check()

        cls.__init__ = construct_and_check  # type: ignore[method-assign]

    def _check(self) -> None:
        """Withdraw the optional methods that may not hold for this problem."""
        inherited = {"full_gradient", "excess_risk"} - self.altered
        withdrawn = {"full_gradient"} if self.altered - {"project"} else set()
        if self.altered & {"sample", "loss"} and self.knows("excess_risk"):
            withdrawn |= set() if Evidence(self).judge_formula()[0] else {"excess_risk"}
        self._set(_withdrawn=frozenset(withdrawn & inherited))

    def require_optimum(self, within: "Problem") -> None:
        """Refuse an optimum that is no minimum of ``within``: this problem, or a projection."""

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
        if "excess_risk" not in self._withdrawn:
            return self.excess_risk(theta)
        return jnp.mean(draw.batch(lambda one: self.loss(theta, self.sample(one)), RISK_SAMPLES))

    @property
    def risk_name(self) -> str:
        """The name of that curve, which is "loss" where the minimum is not known."""
        return "loss" if "excess_risk" in self._withdrawn else "excess_risk"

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
        defined = getattr(type(self), method) is not getattr(Problem, method)
        return defined and method not in self._withdrawn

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


def _owner(kind: type, name: str) -> type:
    """The class from which ``kind`` has an attribute."""
    return next(base for base in kind.__mro__ if name in vars(base))


def _is_built_in(kind: type) -> bool:
    return (
        issubclass(kind, Problem) and kind is not Problem and kind.__module__.startswith("sgdsim.")
    )
