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
_PCA_ITERATIONS = 10  # its default of 1,000 only costs time


def main() -> None:
    """Let it choose a Gaussian process and a number of components, and refit those on all rows."""
    import torch
    from autoemulate import AutoEmulate
    from autoemulate.transforms import PCATransform, StandardizeTransform

    torch.set_num_threads(1)
    data = np.load(sys.argv[2])
    inputs, labels, test_rows = (torch.tensor(data[name]).float() for name in ("x", "y", "test_x"))
    with contextlib.redirect_stdout(sys.stderr):
        started = time.process_time()
        search = AutoEmulate(
            inputs,
            labels,
            models=["GaussianProcessRBF", "GaussianProcessMatern32"],
            y_transforms_list=[
                [PCATransform(count, _PCA_ITERATIONS), StandardizeTransform()]
                for count in data["components"].tolist()
            ],
            model_params={"epochs": 200},
            random_seed=0,
            n_bootstraps=None,
            log_level="error",
        )
        best = search.best_result("rmse")
        model = search.fit_from_reinitialized(inputs, labels, best.id)
        fit_seconds = time.process_time() - started

        predict_seconds = []
        for batch_count in _BATCH_COUNTS * _TIMING_REPEATS:
            started = time.process_time()
            predicted = torch.cat([model.predict_mean(b) for b in test_rows.chunk(batch_count)])
            predict_seconds.append(time.process_time() - started)
    row = {
        "model": f"{best.model_name}, {best.y_transforms[0].n_components} components",
        "predicted": predicted.tolist(),
        "fit_seconds": fit_seconds,
        "runs_per_second": len(test_rows) / min(predict_seconds),
        "version": version("autoemulate"),
    }
    print(json.dumps(row))


if __name__ == "__main__":
    main()
