import numpy as np
import pytest
import torch

from surrogatelib.compnet import network, protocol
from surrogatelib.compnet.engine import fine_tune
from surrogatelib.compnet.fitting import fit
from surrogatelib.compnet.syntax import Function


def data(count, inputs, outputs, seed=0):
    rows = np.random.default_rng(seed).uniform(-1, 1, (count, inputs))
    return rows, np.sin(rows.sum(1, keepdims=True) * np.arange(1, outputs + 1))


def in_torch(weights, inputs):
    """The same network from torch's own layers, in doubles."""
    modules = []
    for matrix in network.layers(torch.tensor(weights, dtype=torch.float64), inputs):
        layer = torch.nn.Linear(len(matrix) - 1, matrix.shape[1], dtype=torch.float64)
        layer.load_state_dict({"weight": matrix[:-1].T, "bias": matrix[-1]})
        modules += [layer, torch.nn.Sigmoid()]
    return torch.nn.Sequential(*modules[:-1])


@pytest.mark.parametrize(("count", "inputs", "outputs"), [(1, 1, 1), (13, 9, 1), (1000, 2, 2)])
def test_the_engine_takes_torchs_steps(count, inputs, outputs):
    start = network.he(inputs, outputs, np.random.default_rng(1))
    training, checking = data(count, inputs, outputs), data(21, inputs, outputs, 5)
    model, losses = in_torch(start, inputs), []
    optimizer = torch.optim.Adam(model.parameters(), 0.01)

    def loss(pair):
        return torch.nn.functional.mse_loss(model(torch.tensor(pair[0])), torch.tensor(pair[1]))

    for step in range(61):
        matrices = [torch.vstack([m.weight.T, m.bias]).detach().numpy() for m in model[::2]]
        ours = fine_tune(start, training, checking, step)
        assert ours.last == pytest.approx(network.joined(matrices), abs=2e-5)
        losses.append(loss(checking).item())
        optimizer.zero_grad()
        loss(training).backward()
        optimizer.step()
    assert ours.losses == pytest.approx(losses[::3], rel=1e-4)
    assert protocol.loss(ours.best, checking) == pytest.approx(min(losses[::3]), rel=1e-4)


def test_its_sigmoid_holds_far_from_zero():
    weights, pair = 30 * network.he(2, 1, np.random.default_rng(0)), data(500, 2, 1)
    true = in_torch(weights, 2)(torch.tensor(pair[0])).detach().numpy()
    assert fine_tune(weights, pair, (pair[0], true), 0).losses[0] < 1e-9 * true.var()


def test_it_stops_at_the_target_and_refuses_the_wrong_weights():
    start, pair = network.he(1, 1, np.random.default_rng(0)), data(50, 1, 1)
    losses = fine_tune(start, pair, pair, 5000, target=0.01).losses
    assert losses[-1] <= 0.01 < losses[:-1].min()
    with pytest.raises(ValueError, match="do not fit"):
        fine_tune(start, data(50, 2, 1), data(50, 2, 1), 1)


def test_dropping_inputs_is_padding_with_zeros_and_a_clone_repeats_the_output():
    random = np.random.default_rng(0)
    weights, rows = random.normal(size=65).astype(np.float32), data(7, 3, 1)[0]
    true = network.forward(weights, np.pad(rows, [(0, 0), (0, 6)]))
    found = {
        how: network.forward(network.widened(network.narrowed(weights, 3), 3, 2, how, random), rows)
        for how in ("clone", "grow", "reinitialise")
    }
    same = {how: np.isclose(each, true).all(0).tolist() for how, each in found.items()}
    assert same == {"clone": [True, True], "grow": [True, False], "reinitialise": [False, False]}


def test_a_fit_matches_two_outputs_at_any_scale():
    rows, labels = data(128, 1, 2)
    labels = 5 + 1e-3 * labels
    assert protocol.loss(fit(rows, labels), (rows, labels)) < 1e-4 * labels.var()


@pytest.fixture
def task():
    return protocol.Task([Function("f", "text", 1)], data(1024, 1, 1), data(99, 1, 1, 1))


def test_the_shares_have_the_papers_sizes_and_do_not_overlap(task):
    sets = [protocol.subsets(task, share, 0) for share in protocol.SHARES[1:]]
    assert [(len(a[0]), len(b[0])) for a, b in sets] == [(1, 1), (8, 2), (82, 20), (819, 205)]
    assert all(set(a[0].ravel()).isdisjoint(b[0].ravel()) for a, b in sets[1:])
    assert protocol.subsets(task, 0.01, 1)[0][0].tolist() != sets[1][0][0].tolist()


def test_a_fitted_start_wins_both_experiments_and_the_test_rows_do_not_train(task):
    def fitted(task, trials):
        return np.tile(fit(*data(128, 1, 1, 9)), (trials, 1))

    random, good = (protocol.tested(task, s, 2, 300) for s in (protocol.random_start, fitted))
    assert random.shape == (5, 2)
    assert (good < random).all()
    assert protocol.finish_epochs(task, fitted, 2, 300).tolist() == [1, 1]
    assert protocol.finish_epochs(task, protocol.random_start, 2, 300).min() > 30

    other = protocol.Task(task.functions, task.training, (task.test[0], -task.test[1]))
    starts = protocol.random_start(task, 2)
    assert np.array_equal(*(protocol.tuned_for_each_share(t, starts, 30) for t in (task, other)))


def test_the_geometric_mean_leaves_out_losses_of_zero():
    mean, low, high = protocol.geometric_mean(np.array([[2, 8], [16, np.inf], [1, 1]]))
    assert mean == pytest.approx(4)
    assert 1 <= low < mean < high <= 16
