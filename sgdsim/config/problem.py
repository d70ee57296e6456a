"""The settings that make a problem."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ProblemConfig:
    """A matrix is identity, harmonic, power:2, condition:100, a diagonal such as 1,0.5, rows such
    as "1,0.3;0.3,0.5", or a CSV, text or .npy file. A vector is numbers or such a file."""

    problem: str = "quadratic"
    """quadratic, least-squares, logistic, svm, lasso, uniformly-convex, or file.py:name."""
    dim: int | None = None
    """The dimension; by default that of the numbers given, or 20 (lasso: 100)."""
    hessian: str | None = None
    """The matrix H of quadratic or least-squares; harmonic by default."""
    noise_cov: str | None = None
    """The noise covariance C of quadratic; identity by default."""
    feature_cov: str | None = None
    """The matrix E x x' of least-squares or logistic; harmonic by default."""
    optimum: str | None = None
    """The vector theta*; 0 by default (logistic: 1). One number fills it."""
    noise: str | None = None
    """gaussian (the default), rademacher, uniform, laplace, exponential or student."""
    degrees_of_freedom: float | None = None
    """Of Student noise; 10 by default."""
    noise_std: float | None = None
    """The noise level of least-squares, uniformly-convex or lasso."""
    features: str | None = None
    """Of least-squares: gaussian (the default) or one-hot."""
    feature_norms: str | None = None
    """The vector of lengths of one-hot features."""
    exponent: float | None = None
    """Of uniformly-convex, |theta|^exponent / exponent; 2.5 by default."""
    ridge: float | None = None
    """The weight of the quadratic penalty of svm, lasso or --data."""
    l1: float | None = None
    """The weight of the L1 penalty of lasso or --data."""
    rows: int | None = None
    """How many samples lasso stores."""
    nonzero: int | None = None
    """How many of lasso's true weights are not zero."""
    feature_decay: float | None = None
    """The power by which the eigenvalues of lasso's features fall."""
    data_seed: int | None = None
    """The seed of lasso's rows, or of the split of --data."""
    sampling: str | None = None
    """Of the rows of lasso or --data: replacement (the default) or reshuffle."""


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    """Your own rows, in place of --problem. They also take --ridge, --l1 and --sampling."""

    data: str | None = None
    """A LIBSVM, CSV, TSV, .npy, .npz or .mat file, perhaps compressed, or the name covertype."""
    loss: str | None = None
    """logistic (the default), hinge or squared."""
    label: str | None = None
    """The label column: its name, its number from 1, first or last. Needed where it is unclear."""
    positive: str | None = None
    """The class that becomes +1, against all others; by default the later of two."""
    ignore: tuple[str, ...] | None = None
    """Columns to leave out, by name or number."""
    keep: tuple[str, ...] | None = None
    """Columns that are features, though they look like identifiers."""
    missing: str | None = None
    """drop the rows that lack a value, or fill in each feature's mean. By default, refuse them."""
    header: str | None = None
    """true or false: whether the table has a header. Needed where it is unclear."""
    standardise: bool = False
    """Give each feature mean 0 and variance 1 on the training rows."""
    intercept: bool = False
    """Add a last column of ones."""
    test_fraction: float | None = None
    """The share of the rows to hold out at random, such as 0.2."""
    test_data: str | None = None
    """A second file, whose rows are held out."""


@dataclass(frozen=True, kw_only=True)
class RegionConfig:
    """Project each step onto a box or a ball."""

    box: tuple[float, ...] | None = None
    """The low and the high end of every coordinate, such as -1,1 or 0,inf."""
    radius: float | None = None
    """Of a Euclidean ball."""
    centre: str | None = None
    """The vector at the centre of the ball; 0 by default."""
