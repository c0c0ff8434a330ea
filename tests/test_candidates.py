"""One contract for every candidate of every domain, and for the surrogate that it fits."""

import copy
import inspect
import pickle
import pkgutil
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVR

import surrogatelib
from surrogatebook.site.api_links import public_names
from surrogatelib import Box, Candidate, Examples, Retraining, compnet, numeric, tensor, x86
from surrogatelib.core import mape, take
from surrogatelib.numeric.models.sklearn_regressor import SklearnRegressor

ROWS = 96


@dataclass(frozen=True)
class Problem:
    """A few examples of one domain, and an input that is not valid in it."""

    examples: Examples
    bad_input: object


def numbers():
    rows = Box({"a": (1, 2), "b": (1, 3)}).sample(ROWS)
    return Problem(Examples(rows, rows[:, 0] ** 2 * rows[:, 1]), [np.nan, 1.0])


def blocks():
    sample = x86.load_blocks("timed").timings.sample(ROWS, seed=0)
    return Problem(sample, bytes.fromhex("0f"))


def kernels():
    rows = tensor.load_timings().split("random").sample(ROWS, random_state=0)
    return Problem(tensor.kernel_examples(rows.kernel, rows.microseconds), "no kernel")


# Each candidate is made from the path of the C function that `numbers` computes.
CASES = {
    "Polynomial": (numbers, lambda _: numeric.Polynomial(2)),
    "GaussianProcess": (numbers, lambda _: numeric.GaussianProcess()),
    "BoostedTrees": (numbers, lambda _: numeric.BoostedTrees(30)),
    "Mlp": (numbers, lambda _: numeric.Mlp(8, epochs=30)),
    "SklearnRegressor": (numbers, lambda _: SklearnRegressor(SVR(), "SVR")),
    "FromText": (numbers, lambda path: compnet.FromText(path, "f")),
    "FromExamples": (numbers, lambda path: compnet.FromExamples(path, "f")),
    "FromRandom": (numbers, lambda path: compnet.FromRandom(path, "f")),
    "Bottleneck": (blocks, lambda _: x86.Bottleneck(x86.load_table(cpu="znver3"), 8, epochs=10)),
    "Bag": (blocks, lambda _: x86.Bag(4, epochs=40)),
    "Flow": (blocks, lambda _: x86.Flow(4, epochs=40)),
    "Bert": (blocks, lambda _: x86.Bert(8, epochs=30)),
    "Corrector": (kernels, lambda _: tensor.Corrector(8, epochs=4)),
}


@dataclass(frozen=True)
class Fitted:
    candidate: Candidate
    training: Examples
    validation: Examples
    bad_input: object
    surrogate: surrogatelib.Surrogate


@pytest.fixture(scope="module", params=CASES)
def fitted(request, tmp_path_factory):
    make_problem, make_candidate = CASES[request.param]
    folder = tmp_path_factory.mktemp("candidate")
    (folder / "f.c").write_text("double f(double a, double b) { return a * a * b; }")
    candidate = make_candidate(folder / "f.c")
    problem = make_problem()
    is_validation = np.arange(ROWS) % 4 == 0
    training = problem.examples.where(~is_validation)
    validation = problem.examples.where(is_validation)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SURROGATELIB_CACHE", str(folder / "cache"))
        surrogate = candidate.fit(training, validation, seed=1)
    return Fitted(candidate, training, validation, problem.bad_input, surrogate)


def test_every_public_candidate_is_a_case():
    objects = [pkgutil.resolve_name(name) for name in public_names()]
    candidates = {
        kind.__name__
        for kind in objects
        if inspect.isclass(kind) and hasattr(kind, "fit") and hasattr(kind, "name")
    }
    assert candidates - set(CASES) == {"Candidate", "NumericModel"}


def test_it_has_a_name_and_fits_a_surrogate_with_weights(fitted):
    assert isinstance(fitted.candidate, Candidate)
    assert fitted.candidate.name.strip()
    assert isinstance(fitted.surrogate, surrogatelib.Surrogate)
    assert fitted.surrogate.size > 0
    assert fitted.surrogate.operations is None or fitted.surrogate.operations > 0


def test_it_fits_its_training_rows_better_than_any_constant(fitted):
    labels = fitted.training.labels
    best_constant = min(mape(np.full_like(labels, value), labels) for value in labels)
    assert mape(fitted.surrogate.predict(fitted.training.inputs), labels) < best_constant


def test_a_seed_repeats_the_fit_and_the_examples_are_left_alone(fitted):
    """Each test has an empty cache, so this fit is no replay of the first."""
    training = copy.deepcopy(fitted.training)
    again = fitted.candidate.fit(training, fitted.validation, seed=1)
    inputs = fitted.validation.inputs
    assert_array_equal(again.predict(inputs), fitted.surrogate.predict(inputs))
    assert all(map(np.array_equal, training.inputs, fitted.training.inputs))
    assert_array_equal(training.labels, fitted.training.labels)


def test_it_fits_without_validation_rows(fitted):
    few = fitted.training.sample(24, seed=0)
    surrogate = fitted.candidate.fit(few, None, seed=0)
    assert np.isfinite(surrogate.predict(fitted.validation.inputs)).all()


@pytest.mark.parametrize("rows", [[], [3], [5, 0, 5, 2]], ids=["none", "one", "shuffled"])
def test_a_prediction_does_not_depend_on_the_rest_of_its_batch(fitted, rows):
    inputs = fitted.validation.inputs
    rows = np.array(rows, int)
    predicted = fitted.surrogate.predict(take(inputs, rows))
    assert predicted.shape == (len(rows),)
    assert_allclose(predicted, fitted.surrogate.predict(inputs)[rows], rtol=1e-4)


def test_a_bad_input_costs_only_its_own_row(fitted):
    first, second = fitted.validation.inputs[:2]
    predicted = fitted.surrogate.predict([first, fitted.bad_input, second])
    assert np.isnan(predicted[1])
    assert_allclose(predicted[::2], fitted.surrogate.predict([first, second]), rtol=1e-4)


def test_it_is_saved_loaded_and_pickled_with_the_same_answers(fitted, tmp_path):
    inputs = fitted.validation.inputs
    answers = fitted.surrogate.predict(inputs)
    fitted.surrogate.save(tmp_path)
    for twin in (surrogatelib.load(tmp_path), pickle.loads(pickle.dumps(fitted.surrogate))):
        assert type(twin) is type(fitted.surrogate)
        assert (twin.goal, twin.metrics) == (fitted.surrogate.goal, fitted.surrogate.metrics)
        assert_array_equal(twin.predict(inputs), answers)


def test_a_loaded_copy_is_retrained_towards_new_labels_and_is_itself_unchanged(fitted, tmp_path):
    fitted.surrogate.save(tmp_path)
    original = surrogatelib.load(tmp_path)
    inputs = fitted.training.inputs
    before = original.predict(inputs)
    slower = replace(fitted.training, labels=1.5 * before)

    retrained = original.retrain(slower, slower, Retraining("test", stop=3))
    error = mape(retrained.predict(inputs), slower.labels)
    assert error < mape(before, slower.labels)
    assert len(retrained.validation_curve) == 3
    assert min(retrained.validation_curve) == pytest.approx(error, abs=1e-4)
    assert_array_equal(original.predict(inputs), before)
