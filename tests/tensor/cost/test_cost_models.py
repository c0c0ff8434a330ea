from dataclasses import replace

import numpy as np
import pytest

import surrogatelib
from surrogatebook.studies.tensor.sampling import canonical_form
from surrogatebook.studies.tensor.searches import autotuning_programs
from surrogatelib.core.errors import UserError
from surrogatelib.core.machine import cpu_name
from surrogatelib.tensor import (
    Corrector,
    Kernel,
    Node,
    Roofline,
    count_work,
    kernel_examples,
    load_cost_model,
    load_timings,
)
from surrogatelib.tensor.cost.dataset import program_subsets
from surrogatelib.tensor.cost.model import SHIPPED_MODEL


@pytest.fixture(scope="module")
def rows():
    return load_timings().split("random")


def test_the_shipped_timings_are_as_many_as_the_book_says():
    table = load_timings().table
    assert table.query("task == 'fusion'").nodes.nunique() >= 20_000
    assert len(table.query("task == 'tile'").drop_duplicates(["nodes", "tile"])) >= 20_000
    assert (table.microseconds > 0).all()


@pytest.mark.parametrize("split", ["random", "dissimilar"])
def test_no_test_kernel_is_in_another_subset(split):
    rows = load_timings().split(split).drop_duplicates(["group", "subset"])
    assert not rows.kernel.map(lambda kernel: canonical_form(kernel.nodes)).duplicated().any()
    assert rows[rows.subset == "test"].program.nunique() >= 6
    assert {program_subsets("random")[name] for name in autotuning_programs()} == {"test"}
    with pytest.raises(UserError, match="did you mean 'random'"):
        program_subsets("randm")


def test_a_kernel_that_a_training_program_also_has_is_no_test_kernel():
    shipped = load_timings()
    two = shipped.table[shipped.table.program == "mlp-7"][:2].assign(also_in=["gru-3", "mlp-1"])
    assert list(replace(shipped, table=two).split("random").also_in) == ["gru-3"]


def test_calibration_recovers_a_clock_rate(rows):
    kernels = list(rows.kernel[::100])
    made_up = np.array([count_work(kernel).cycles / 1234 for kernel in kernels])
    np.testing.assert_allclose(Roofline.fit(kernels, made_up).predict(kernels), made_up, rtol=0.01)


def test_the_shipped_model_is_a_surrogate_that_predicts_unseen_kernels(rows):
    test = rows.query("subset == 'test' and task == 'fusion'")[::10]
    model = surrogatelib.load(SHIPPED_MODEL)
    predicted = model.predict([*(kernel.text for kernel in test.kernel), "no kernel", "[[],[]]"])
    assert np.isnan(predicted[-2:]).all()
    assert np.median(abs(predicted[:-2] / test.microseconds - 1)) < 0.1
    assert model.cpu == load_timings().cpu
    assert "tensor adapt" in replace(load_cost_model(), cpu="another").origin


def test_a_kernel_whose_sizes_are_not_whole_numbers_gets_nan():
    text = '[[["input",[],[8],[]],["neg",[0],[8],[]]],[2.5]]'
    assert np.isnan(load_cost_model().predict([text])).all()


def test_the_candidate_learns_without_validation_rows_and_names_this_processor(rows):
    kernels = list(rows.kernel[:32])
    microseconds = np.array([count_work(kernel).cycles / 2000 for kernel in kernels])
    model = Corrector(width=8, epochs=60).fit(kernel_examples(kernels, microseconds), None, seed=0)
    assert (model.cpu, model.width) == (cpu_name(), 8)
    np.testing.assert_allclose(model.predict(kernels), microseconds, rtol=0.15)


def test_a_kernel_like_none_that_it_learned_gets_nearly_the_formulas_answer(rows):
    products = [kernel for kernel in rows.kernel[:400] if "matmul" in kernel.name][:32]
    microseconds = np.array([count_work(kernel).cycles / 2000 for kernel in products])
    model = Corrector(width=8, epochs=1).fit(kernel_examples(products, microseconds), None, seed=0)
    image = Node("input", (), (3, 200, 200))
    unlike = Kernel((image, Node("sin", (0,), image.shape)), (1, 2, 4))
    opinions = model.opinions([products[0], unlike])
    familiar_weight, unfamiliar_weight = opinions.network_weights(model.reach)
    assert (familiar_weight > 0.99, unfamiliar_weight < 0.1) == (True, True)
    np.testing.assert_allclose(model.predict([products[0], unlike]), opinions.blend(model.reach))


def test_the_papers_formula_has_one_constant_for_each_kind(rows):
    sample = rows[::100]
    constants = Roofline.fit(sample.kernel, sample.microseconds, by_cause=False)
    assert not np.ptp(constants.log_cycle_microseconds, axis=1).any()
