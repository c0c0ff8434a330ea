"""Fit a peer to one table, and give its own 90% intervals. It runs in the peers' environment.

`python intervals.py METHOD DATA.npz` prints a line of JSON. `numeric_intervals.py` runs it. Both
peers give a normal distribution, so an interval is its mean and 1.645 standard deviations.
"""

import contextlib
import json
import sys
from importlib.metadata import version

import numpy as np

_DEVIATIONS = 1.645

MeanAndVariance = tuple[np.ndarray, np.ndarray]


def autoemulate(
    x: np.ndarray, y: np.ndarray, test_x: np.ndarray, is_noisy: bool
) -> MeanAndVariance:
    """AutoEmulate's search over its two Gaussian processes, with the winner refitted on all rows.

    Each gets 3 settings and 3 folds. They learn a level of noise whether or not there is any.
    """
    import torch
    from autoemulate import AutoEmulate

    torch.set_num_threads(1)
    inputs = torch.tensor(x).float()
    labels = torch.tensor(y).float()[:, None]
    search = AutoEmulate(
        inputs,
        labels,
        models=["GaussianProcessRBF", "GaussianProcessMatern32"],
        n_iter=3,
        n_splits=3,
        random_seed=0,
        n_bootstraps=None,
        log_level="error",
    )
    model = search.fit_from_reinitialized(inputs, labels, search.best_result("rmse").id)
    model.model.posterior_predictive = True  # so that the variance includes the noise
    mean, variance = model.predict_mean_and_variance(torch.tensor(test_x).float())
    return mean.numpy(), variance.numpy()


def smt(x: np.ndarray, y: np.ndarray, test_x: np.ndarray, is_noisy: bool) -> MeanAndVariance:
    """SMT's kriging with a Matérn kernel. It is told which programs are noisy."""
    from smt.surrogate_models import KRG

    model = KRG(
        theta0=[1e-2] * x.shape[1],
        corr="matern52",
        eval_noise=is_noisy,
        n_start=3,
        print_global=False,
        seed=0,
    )
    model.set_training_values(x, y)
    model.train()
    noise_variance = model.optimal_par["sigma2"] * model.optimal_noise  # its own variance omits it
    return model.predict_values(test_x), model.predict_variances(test_x) + noise_variance


METHODS = {fit.__name__: fit for fit in (autoemulate, smt)}


def main() -> None:
    """Fit, and print the ends of the interval of each test row."""
    method = sys.argv[1]
    data = np.load(sys.argv[2])
    with contextlib.redirect_stdout(sys.stderr):
        mean, variance = METHODS[method](
            data["x"], data["y"], data["test_x"], bool(data["is_noisy"])
        )
    half_width = _DEVIATIONS * np.sqrt(variance.ravel())
    low = mean.ravel() - half_width
    high = mean.ravel() + half_width
    print(json.dumps({"low": low.tolist(), "high": high.tolist(), "version": version(method)}))


if __name__ == "__main__":
    main()
