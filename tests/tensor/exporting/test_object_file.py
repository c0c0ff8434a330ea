"""An exported model, linked with a C program that knows nothing of Python or Halide."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from surrogatelib import tensor
from surrogatelib.core.errors import UserError
from surrogatelib.core.running.processes import find_c_compiler

STORED = Path(__file__).parents[2] / "stored" / "0.1.0" / "tuned"
MAIN = r"""
#include <stdio.h>
#include "old.h"
#include "tag-net.h"

int main(void)
{
    float image[TAG_NET_INPUT1_SIZE], scores[TAG_NET_OUTPUT1_SIZE];
    int64_t ids[TAG_NET_INPUT2_SIZE], best[TAG_NET_OUTPUT2_SIZE];
    bool keep[TAG_NET_INPUT3_SIZE];
    if (!fread(image, sizeof image, 1, stdin) || !fread(ids, sizeof ids, 1, stdin)) return 1;
    if (!fread(keep, sizeof keep, 1, stdin) || !*old_error(0)) return 1;
    int status = tag_net(image, ids, keep, scores, best);
    if (status) {
        fputs(tag_net_error(status), stderr);
        return 2;
    }
    fwrite(scores, sizeof scores, 1, stdout);
    fwrite(best, sizeof best, 1, stdout);
    return 0;
}
"""


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.see = nn.Sequential(nn.Conv2d(3, 20, 3, padding=1), nn.ReLU(), nn.Conv2d(20, 20, 3))
        self.wörter = nn.Embedding(30, 20)
        self.score = nn.Linear(20, 11)

    def forward(self, image, ids, keep):
        words = self.wörter(ids) * keep[:, None]
        scores = self.score(words.sin() + self.see(image).mean((2, 3))).softmax(1)
        return scores, scores.argmax(1)


def random_arguments():
    return torch.randn(1, 3, 40, 40), torch.randint(30, (5,)), torch.randn(5) > 0


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    """The model, and a function that runs the C program. Two exports share that program."""
    folder = tmp_path_factory.mktemp("linked")
    torch.manual_seed(0)
    module = Tagger().eval()
    written = tensor.import_program(torch.export.export(module, random_arguments()))
    source = tensor.laid_out(written, "channels last")
    program = tensor.TunedProgram(source, tensor.default_configuration(source.graph))
    objects = [
        tensor.export(program, folder / "tag-net")[0],
        tensor.export(STORED, folder / "old")[0],
    ]
    (folder / "main.c").write_text(MAIN)
    strict = ["-std=c99", "-Wall", "-Wextra", "-Werror"]
    command = [
        find_c_compiler(),
        *strict,
        folder / "main.c",
        *objects,
        "-lm",
        "-o",
        folder / "main",
    ]
    assert subprocess.run(command, capture_output=True, text=True).stderr == ""

    def run(arguments):
        given = b"".join(argument.numpy().tobytes() for argument in arguments)
        return subprocess.run([folder / "main"], input=given, capture_output=True, env={})

    return module, run


def test_a_c_program_gives_pytorchs_answers(linked):
    module, run = linked
    for _ in range(3):
        arguments = random_arguments()
        scores, best = module(*arguments)
        printed = run(arguments).stdout
        ours = np.frombuffer(printed, np.float32, scores.numel()).reshape(scores.shape)
        np.testing.assert_allclose(ours, scores.detach(), rtol=1e-4)
        assert np.frombuffer(printed, np.int64, offset=ours.nbytes).tolist() == best.tolist()


@pytest.mark.parametrize(
    ("token", "message"), [(30, "Embedding wörter"), (2**40, "input2 must hold")]
)
def test_a_c_program_is_told_of_an_index_out_of_range(linked, token, message):
    image, ids, keep = random_arguments()
    ids[3] = token
    result = linked[1]([image, ids, keep])
    assert (result.returncode, result.stdout) == (2, b"")
    assert message in result.stderr.decode()


def test_only_an_unedited_export_is_replaced(cli, tmp_path):
    for name in ("model", "model.o"):
        assert cli("tensor", "export", STORED, "-o", tmp_path / name).status == 0
    assert sorted(path.name for path in tmp_path.glob("model*")) == ["model.h", "model.o"]
    assert str(tmp_path).encode() not in (tmp_path / "model.o").read_bytes()
    edited = (tmp_path / "model.h").read_text() + "/* mine */"
    (tmp_path / "model.h").write_text(edited)
    with pytest.raises(UserError, match="has been edited"):
        tensor.export(STORED, tmp_path / "model")
    assert (tmp_path / "model.h").read_text() == edited
