"""scikit-learn's SGDClassifier, a chain at a time on a thread a core.

It only shuffles, so each chain gets rows drawn with replacement, and takes one pass over them.
Only the fits are timed against sgdsim's whole call: the rows are drawn beforehand.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from joblib import cpu_count
from sklearn.linear_model import SGDClassifier

from benchmarks.cases import RIDGE, means, rows_of, serve


def prepare(case):
    features, labels = rows_of(case.problem)
    rows = np.random.default_rng(0).integers(len(labels), size=(case.chains, case.steps))
    samples = [(features[own], labels[own]) for own in rows]
    fixed = {"learning_rate": "constant", "eta0": case.step_size, "max_iter": 1, "tol": None}

    def fit(sample):
        model = SGDClassifier(
            "log_loss", alpha=RIDGE[case.problem], fit_intercept=False, shuffle=False, **fixed
        )
        return np.sum(model.fit(*sample).coef_ ** 2)

    def run(seed):
        with ThreadPoolExecutor(cpu_count()) as pool:
            return means(list(pool.map(fit, samples)))

    return run


if __name__ == "__main__":
    serve(prepare)
