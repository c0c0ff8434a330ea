"""Fit AutoEmulate to a table of arrays, and time it. It runs in the peers' own environment.

`python arrays.py autoemulate DATA.npz` prints a line of JSON. `numeric_curves.py` runs it.
"""

import contextlib
import json
import sys
import time
from importlib.metadata import version

import numpy as np

_BATCH_COUNTS = (1, 10)  # the test rows are timed in so many batches
_TIMING_REPEATS = 3


def main() -> None:
    """Let it choose a Gaussian process for the principal components, and refit that on all rows.

    Its own `PCATransform` gives no result for a field of 10,000 points, so scikit-learn's is used.
    """
    import torch
    from autoemulate import AutoEmulate
    from sklearn.decomposition import PCA

    torch.set_num_threads(1)
    data = np.load(sys.argv[2])
    inputs, test_rows = (torch.tensor(data[name]).float() for name in ("x", "test_x"))
    with contextlib.redirect_stdout(sys.stderr):
        started = time.process_time()
        components = PCA(int(data["components"]), random_state=0)
        scores = torch.tensor(components.fit_transform(data["y"])).float()
        search = AutoEmulate(
            inputs,
            scores,
            models=["GaussianProcessRBF", "GaussianProcessMatern32"],
            model_params={},  # each model's defaults
            random_seed=0,
            n_bootstraps=None,
            log_level="error",
        )
        best = search.best_result("rmse")
        model = search.fit_from_reinitialized(inputs, scores, best.id)
        fit_seconds = time.process_time() - started

        predict_seconds = []
        for batch_count in _BATCH_COUNTS * _TIMING_REPEATS:
            started = time.process_time()
            batches = [model.predict_mean(batch) for batch in test_rows.chunk(batch_count)]
            predicted = components.inverse_transform(torch.cat(batches).numpy())
            predict_seconds.append(time.process_time() - started)
    row = {
        "model": best.model_name,
        "predicted": predicted.tolist(),
        "fit_seconds": fit_seconds,
        "runs_per_second": len(test_rows) / min(predict_seconds),
        "version": version("autoemulate"),
    }
    print(json.dumps(row))


if __name__ == "__main__":
    main()
