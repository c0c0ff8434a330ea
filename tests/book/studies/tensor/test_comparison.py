import numpy as np
import pandas as pd
import pytest
import torch

from surrogatebook.studies.tensor.comparison import train_and_predict
from surrogatebook.studies.tensor.families import family_folds, family_of
from surrogatebook.studies.tensor.paper_networks import (
    LOSSES,
    PAPER_LAYOUT,
    GraphSage,
    SequenceModel,
    paper_features,
)
from surrogatebook.studies.tensor.scoring import ranking_scores, tile_scores
from surrogatelib.tensor import load_timings
from surrogatelib.tensor.cost.features import stack_tables


@pytest.fixture(scope="module")
def rows():
    return load_timings().split("random")


def test_the_rank_losses_are_the_papers():
    scores, true = torch.tensor([[0.0, 0.5, 3.0]]), torch.tensor([[2.0, 1.0, 9.0]])
    gaps = np.array([-0.5, 3.0, 2.5])  # the slower one's score less the faster one's
    assert LOSSES["hinge"].losses(scores, true).item() == pytest.approx(1.5 / 3)
    assert LOSSES["logistic"].losses(scores, true).item() == pytest.approx(
        np.log1p(np.exp(-gaps)).mean()
    )


@pytest.mark.parametrize("network_class", [GraphSage, SequenceModel])
def test_padding_changes_no_score(network_class, rows):
    shortest, *_, longest = sorted(rows.kernel[:40], key=lambda kernel: len(kernel.nodes))
    tables = stack_tables([paper_features([shortest]), paper_features([longest])])
    network = network_class(PAPER_LAYOUT)
    alone = network(torch.from_numpy(tables.padded(np.arange(1))))[0]
    beside_a_longer_one = network(torch.from_numpy(tables.padded(np.arange(2))))[0]
    assert alone.item() == pytest.approx(beside_a_longer_one.item(), abs=1e-5)


def test_graphsage_reads_the_edges_but_not_the_numbering(rows):
    table = paper_features([rows.kernel[0]])
    node_count = len(table) - 1
    operand_columns = slice(1, 1 + PAPER_LAYOUT.operands)

    backwards = np.vstack([table[:1], table[:0:-1]])
    operands = backwards[1:, operand_columns]
    backwards[1:, operand_columns] = np.where(operands, node_count + 1 - operands, 0)
    without_edges = table.copy()
    without_edges[1:, operand_columns] = 0

    batch = torch.tensor(np.array([table, backwards, without_edges]))
    original, renumbered, edgeless = GraphSage(PAPER_LAYOUT)(batch)[:, 0].tolist()
    assert renumbered == pytest.approx(original, abs=1e-4)
    assert edgeless != pytest.approx(original, abs=1e-4)


@pytest.mark.parametrize("method", ["GraphSAGE, hinge", "GraphSAGE, logistic", "LSTM, hinge"])
def test_each_network_can_fit_a_few_kernels(method, rows):
    few = rows[rows.task == "tile"][:32]
    thrice = pd.concat(
        few.assign(subset=s, group=few.group + 99 * len(s)) for s in ("train", "validation", "test")
    )
    predicted = train_and_predict(thrice, "tile", method, epochs=160)
    assert tile_scores(few, predicted).tau.mean() > 0.5


def test_rankings_by_hand():
    scores = ranking_scores(np.arange(6.0), np.array([15.0, 12, 20, 30, 40, 10]))
    assert scores == pytest.approx({"tau": 3 / 15, "top1": 0.5, "top5": 0.2})


def test_each_training_family_is_held_out_once_and_no_test_program_takes_part(rows):
    test_programs = set(rows.program[rows.subset == "test"])
    held_out = []
    for fold in family_folds(rows):
        families = fold.program.map(family_of)
        unseen = set(families[fold.subset == "test"])
        assert unseen.isdisjoint(families[fold.subset != "test"])
        assert test_programs.isdisjoint(fold.program)
        held_out += unseen
    assert sorted(held_out) == sorted(set(rows.program.map(family_of)))
