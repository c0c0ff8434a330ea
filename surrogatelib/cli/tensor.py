"""`surrogatelib tensor`: predict, tune and export tensor programs, and adapt their cost model.

A tensor program is a model exported from PyTorch. It runs as a sequence of kernels, each of which
is one or more operations fused into a single loop nest. The cost model is a surrogate that predicts
a kernel's time. Tuning searches for which operations to fuse, and for the tile sizes into which
loops are split. `surrogatelib.tensor` does the work.
"""

import argparse
from pathlib import Path

from surrogatelib.cli.messages import DONE, NOT_MET, print_table, say


def add_commands(commands: argparse._SubParsersAction) -> None:
    """Add this group to the parser."""
    parser = commands.add_parser("tensor", help="a cost model and an autotuner for tensor programs")
    group = parser.add_subparsers(required=True, metavar="COMMAND")

    predict = group.add_parser("predict", help="predict the time of each kernel of a program")
    _add_program_file(predict)
    _add_cost_model(predict)
    predict.set_defaults(run=_predict)

    tune = group.add_parser("tune", help="compile a program, and tune it for this processor")
    _add_program_file(tune)
    tune.add_argument(
        "--seconds", type=float, default=10, metavar="N", help="of hardware time (default: 10)"
    )
    _add_cost_model(tune)
    _add_seed_and_output(tune)
    tune.set_defaults(run=_tune)

    export = group.add_parser("export", help="write a tuned program as an object file and a header")
    export.add_argument("folder", metavar="DIR", type=Path, help="from `tensor tune`")
    export.add_argument(
        "-o", dest="name", metavar="NAME", type=Path, required=True, help="of NAME.o and NAME.h"
    )
    export.set_defaults(run=_export)

    adapt = group.add_parser("adapt", help="adapt the cost model to this processor")
    adapt.add_argument(
        "--kernels", type=int, default=1000, metavar="N", help="to time (default: 1000)"
    )
    _add_cost_model(adapt)
    _add_seed_and_output(adapt)
    adapt.set_defaults(run=_adapt)


def _add_program_file(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "file",
        metavar="MODEL.pt2",
        type=Path,
        help="from torch.export.save; it is code, so use only a file that you trust",
    )


def _add_cost_model(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--model",
        metavar="DIR",
        type=Path,
        help="a cost model from `tensor adapt` (default: the shipped one)",
    )


def _add_seed_and_output(command: argparse.ArgumentParser) -> None:
    command.add_argument("--seed", type=int, default=0, metavar="N")
    command.add_argument("-o", dest="output", metavar="DIR", type=Path, required=True)


def _predict(options: argparse.Namespace) -> int:
    from surrogatelib.tensor.autotune.prediction import predict
    from surrogatelib.tensor.cost.model import load_cost_model

    model = load_cost_model(options.model)
    microseconds = predict(options.file, model=model)["microseconds"]
    print_table(microseconds, "%.2f")
    say(f"In all, {microseconds.sum():,.1f} µs on one thread. {model.origin}")
    return DONE


def _tune(options: argparse.Namespace) -> int:
    from surrogatelib.tensor.autotune.tune import tune
    from surrogatelib.tensor.autotune.tuned_folders import check_destination

    check_destination(options.output)
    result = tune(options.file, seconds=options.seconds, model=options.model, seed=options.seed)
    result.save(options.output)
    print_table(
        result.times.microseconds.rename("microseconds").rename_axis("configuration"), "%.2f"
    )
    say(result.verdict)
    say(f"It is saved in {options.output}; open it with surrogatelib.tensor.load_tuned.")
    # The exit status 1 tells a script that rounding makes the outputs differ from PyTorch's.
    differs_from_pytorch = any(notice.kind == "sensitive-to-rounding" for notice in result.warnings)
    return NOT_MET if differs_from_pytorch else DONE


def _export(options: argparse.Namespace) -> int:
    from surrogatelib.tensor.exporting.object_file import export

    object_path, header_path = export(options.folder, options.name)
    say(f"Include {header_path}, and link with {object_path} and -lm. It is for this processor.")
    return DONE


def _adapt(options: argparse.Namespace) -> int:
    from surrogatelib.core.io.surrogate_folders import check_destination
    from surrogatelib.tensor.cost.adapting import adapt_to_host

    check_destination(options.output)
    result = adapt_to_host(kernels=options.kernels, model=options.model, seed=options.seed)
    result.save(options.output)
    print_table(result.errors)
    say(result.verdict)
    say(f"The cost model is saved in {options.output}; use it with --model.")
    return DONE
