import numpy as np
import onnxruntime
import pytest
import torch

import surrogatelib
from surrogatelib import Examples
from surrogatelib.core.examples import splits, take
from surrogatelib.core.metrics import mape
from surrogatelib.core.nn.bert import EncoderLayer
from surrogatelib.x86 import Bag, Bert, Flow, LlvmMca, assemble, load_model
from surrogatelib.x86.bottlenecks.analysis import find_bounds
from surrogatelib.x86.features.blocks import block_features
from surrogatelib.x86.isa.decoding import decode
from surrogatelib.x86.models.bert_network import BertNetwork
from surrogatelib.x86.models.generated import with_generated
from surrogatelib.x86.models.shipped import SHIPPED_MODELS


@pytest.mark.parametrize(
    "candidate", [Bag(16, 200), Bert(16, 800), Flow(16, 200)], ids=lambda each: each.name
)
def test_every_candidate_fits_a_tiny_dataset_and_survives_storage(
    candidate, mca, bundled, tmp_path
):
    blocks = [block for block in bundled[:200] if len(block) < 20][:40]
    examples = Examples(blocks, mca(blocks).values)
    surrogate = candidate.fit(examples, examples, 0)
    error = mape(surrogate.predict(blocks), examples.labels)
    assert error < 0.08
    # Training measured this in torch, on padded batches; `predict` shares none of that code.
    assert error == pytest.approx(
        min(row["validation_mape"] for row in surrogate.metrics["history"]), abs=1e-4
    )

    surrogate.save(tmp_path / "model")
    answers = surrogatelib.load(tmp_path / "model").explain(
        [blocks[0], b"\x48", b"\x0f\xa2", blocks[1] * 300]
    )
    assert answers.values[0] == pytest.approx(surrogate.predict(blocks)[0], rel=1e-5)
    assert list(np.isnan(answers.values)) == [False, True, False, False]
    assert (list(answers.errors), answers.unseen[2]) == ([1], ["cpuid"])


def test_our_encoder_layer_is_torchs():
    ours = EncoderLayer(8)
    theirs = torch.nn.TransformerEncoderLayer(8, 2, 32, 0.0, "gelu", batch_first=True)
    with torch.no_grad():
        theirs.self_attn.in_proj_weight.copy_(
            torch.cat([ours.query.weight, ours.key.weight, ours.value.weight])
        )
        theirs.self_attn.in_proj_bias.copy_(
            torch.cat([ours.query.bias, ours.key.bias, ours.value.bias])
        )
    theirs.self_attn.out_proj, theirs.linear1, theirs.linear2 = ours.mix, ours.feed[0], ours.feed[2]
    tokens = torch.randn(3, 5, 8)
    torch.testing.assert_close(ours(tokens, tokens, None), theirs(tokens))


def test_berts_training_shortcut_and_padding_change_nothing():
    network, ids = BertNetwork(10, 8, 16), torch.tensor([[2, 5, 7, 0, 0]])
    torch.testing.assert_close(network.train()(ids), network.eval()(ids[:, :3]))


@pytest.mark.parametrize(
    ("name", "cpu"),
    [(name, cpu) for name in ("compiled", "pretrained") for cpu in SHIPPED_MODELS[name]],
)
def test_shipped_models_follow_llvm_mca_22_on_test_blocks(name, cpu, mca, bundled):
    if mca.llvm.major != 22:
        pytest.skip("the shipped models copy LLVM 22")
    test = take(bundled[:6000], np.flatnonzero(splits(bundled[:6000]) == "test"))
    assert mape(load_model(name, cpu).predict(test), LlvmMca(cpu)(test).values) < 0.015


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_the_shipped_graph_gives_the_same_answers_in_a_bare_runtime(name, bundled):
    model, blocks = load_model(name), bundled[:5000]
    batch = model.encode(blocks[-200:]).padded(np.arange(200))
    from_graph = onnxruntime.InferenceSession(model.graph).run(None, {"input": batch})[0]
    if name == "pretrained":  # its graph does not hold it to the bounds
        bounds = find_bounds(blocks[-200:], *decode(blocks[-200:]), model.costs)
        from_graph = np.maximum(from_graph, 0.99 * bounds.largest)
    assert model.predict(blocks)[-200:] == pytest.approx(from_graph, rel=1e-4)


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_no_blocks_and_empty_blocks(name):
    assert load_model(name).predict([]).shape == (0,)
    assert load_model(name).explain([b""]).errors[0].kind == "empty-block"


def test_generated_blocks_are_valid_and_owe_nothing_to_held_out_ones(bundled):
    blocks = bundled[:2000]
    made = with_generated(blocks)[len(blocks) :]
    assert len(made) > 1000
    assert set(splits(made)) == {"train"}
    assert not block_features(made).invalid.any()
    training = take(blocks, np.flatnonzero(splits(blocks) == "train"))
    assert with_generated(training)[len(training) :] == made


def test_bert_flags_the_instructions_that_it_does_not_read():
    add, neg = assemble("add rax, rcx"), assemble("neg rax")
    examples = Examples([add, neg] * 8, np.ones(16))
    bert = Bert(8, epochs=1).fit(examples, examples, 0)
    # An addition is three tokens and a line break, so 128 of them just fit after the start's token.
    assert bert.explain([add * 128, add * 128 + neg]).unseen == {1: ["neg"]}
