"""Tuned models beside PyTorch and ONNX Runtime: `python benchmarks/tensor_models.py [--record]`.

It needs the extras `halide` and `architectures`, and about twelve minutes on two cores. The
models are tuned one to a core. Then each is timed afresh, alone on the machine. A run that was
stopped resumes. The chapter "Autotuning" shows the result.
"""

import argparse
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import metadata
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor, nn

import surrogatelib
from surrogatebook.benchmarks import Benchmark
from surrogatebook.estimates import geometric_mean_of_runs
from surrogatebook.studies.tensor.architectures import FirstResult, image_model, text_model
from surrogatebook.studies.tensor.zoo import randomise_batch_statistics
from surrogatebook.targets import at_most, targets_table
from surrogatelib import tensor
from surrogatelib.core import available_cores
from surrogatelib.core.io.store import cache_folder, cache_key
from surrogatelib.core.machine import cpu_name
from surrogatelib.tensor.autotune.comparing import EAGER, ONNX_RUNTIME, TUNED, time_side_by_side
from surrogatelib.tensor.frontend import rivals

ModuleAndArguments = tuple[nn.Module, tuple[Tensor]]


class ResidualBlock(nn.Module):
    """The basic block of a ResNet (He et al., 2016). It halves the image if it widens it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.branch = nn.Sequential(
            normalised_convolution(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            normalised_convolution(outputs, outputs, 3, 1),
        )
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1:
            self.shortcut = normalised_convolution(inputs, outputs, 1, stride)

    def forward(self, image: Tensor) -> Tensor:
        return (self.branch(image) + self.shortcut(image)).relu()


class SmallUnet(nn.Module):
    """A U-Net of one level, which goes back up by a transposed convolution."""

    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU())
        self.detour = nn.Sequential(
            nn.MaxPool2d(2),
            nn.Conv2d(16, 16, 3, padding=1),
            nn.ReLU(),
            nn.ConvTranspose2d(16, 16, 2, stride=2),
        )
        self.decode = nn.Conv2d(32, 2, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        features = self.encode(image)
        return self.decode(torch.cat([features, self.detour(features)], dim=1))


def normalised_convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def resnet18() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [normalised_convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    blocks = map(ResidualBlock, widths[:-1], widths[1:])
    return nn.Sequential(
        *stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    )


def lstm() -> nn.Module:
    return FirstResult(nn.LSTM(64, 128, batch_first=True))


def perceptron() -> nn.Module:
    layers = [nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 4)]
    return nn.Sequential(*layers)


def with_argument(build: Callable[[], nn.Module], *shape: int) -> ModuleAndArguments:
    torch.manual_seed(0)
    module = build()
    randomise_batch_statistics(module)
    return module.eval(), (torch.randn(shape),)


MODELS: dict[str, Callable[[], ModuleAndArguments]] = {
    "resnet18": partial(with_argument, resnet18, 1, 3, 224, 224),
    "mbv2": image_model("mobilenet_v2", 224).make,
    "convnext": image_model("convnext", 224, hidden_sizes=[40, 80, 160, 320], depths=[1] * 4).make,
    "vit": image_model(
        "vit",
        224,
        hidden_size=192,
        intermediate_size=768,
        num_hidden_layers=2,
        num_attention_heads=3,
    ).make,
    "bert": text_model("bert", (1, 64), width=128).make,
    "gpt2": text_model("gpt2", (1, 64), width=128).make,
    "llama": text_model("llama", (1, 64), width=128).make,
    "unet_convT": partial(with_argument, SmallUnet, 1, 3, 64, 64),
    "lstm": partial(with_argument, lstm, 1, 32, 64),
    "mlp": partial(with_argument, perceptron, 1, 32),
}


def tuned_folder(name: str, seconds: float) -> Path:
    """Tune a model, unless this code has already done so, and return the folder of the result."""
    files = sorted(Path(tensor.__file__).parent.rglob("*.py"))
    code = [file.read_bytes() for file in files]
    model = tensor.load_cost_model().graph
    folder = cache_folder("sweeps") / cache_key(name, seconds, cpu_name(), code, model)
    if not folder.exists():
        torch.set_num_threads(1)
        tensor.tune(torch.export.export(*MODELS[name]()), seconds=seconds).save(folder)
    return folder


def measure(name: str, folder: Path) -> dict[str, float | str]:
    """Time a tuned model beside its default, the module itself and ONNX Runtime, and check it."""
    module, (argument,) = MODELS[name]()
    exported = torch.export.export(module, (argument,))
    tuning = surrogatelib.load_result(folder)
    assert isinstance(tuning, tensor.Tuning)
    source = tensor.default_layout(tensor.import_program(exported))
    programs = {
        "default": tensor.TunedProgram(source, tensor.default_configuration(source.graph)),
        TUNED: tuning.program,
    }
    arguments = [argument.numpy()]
    onnx_call = rivals.onnx_runtime_call(exported, arguments)
    assert onnx_call is not None
    # The tuning was checked on `argument`, so this check takes another.
    fresh = torch.randn_like(argument) if argument.is_floating_point() else 999 - argument
    with rivals.inference_on_one_thread():
        calls: dict[str, rivals.Call] = {EAGER: partial(module, argument), ONNX_RUNTIME: onnx_call}
        times = time_side_by_side(programs, arguments, calls)
        expected = module(fresh).numpy()
    ratio = times.ratio(TUNED, ONNX_RUNTIME)
    return {
        "layout": tuning.program.provenance["layout"],
        **times.microseconds,
        "ratio": ratio.value,
        "low": ratio.low,
        "high": ratio.high,
        "difference": abs(tuning.program(fresh) - expected).max() / abs(expected).max(),
    }


def check_targets(models: pd.DataFrame) -> pd.DataFrame:
    mean = geometric_mean_of_runs(models["ratio"], "models")
    over_eager = models[TUNED] / models[EAGER]
    rows = [
        at_most("Our time over ONNX Runtime's, geometric mean", 1.0, "{:.2f}").check(mean.value),
        at_most("The same, on ResNet-18", 1.2, "{:.2f}").check(models["ratio"]["resnet18"]),
        at_most("Our time over eager PyTorch's, at worst", 1.0, "{:.2f}").check(over_eager.max()),
        at_most("Difference from PyTorch, at worst", 1e-4, "{:.0e}").check(
            models["difference"].max()
        ),
    ]
    return targets_table(rows)


def main() -> None:
    """Measure, print and, if asked, record."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of tuning for each model")
    benchmark = Benchmark(parser)
    tune = partial(tuned_folder, seconds=benchmark.options.seconds)
    with ProcessPoolExecutor(available_cores(), multiprocessing.get_context("spawn")) as pool:
        folders = dict(zip(MODELS, pool.map(tune, MODELS), strict=True))
    rows = {name: measure(name, folder) for name, folder in folders.items()}
    models = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    targets = check_targets(models)
    print(models.to_string(), targets.to_string(), sep="\n\n")
    benchmark.record(
        "tensor-models",
        {"models": models, "targets": targets},
        seed=0,
        dataset="Ten models with random weights, at a batch size of 1.",
        tools={"halide": tensor.halide_version(), "onnxruntime": metadata.version("onnxruntime")},
    )


if __name__ == "__main__":
    main()
