"""Compile one C function to a surrogate: read its text, and then fine-tune on its runs.

This is `surrogatelib c compile`. It runs the function to get examples (`labelling.py`), and trains
the same small network from three *starts*, or sets of initial weights: one derived from the text,
one fitted to the examples, and one random (`candidates.py`). It keeps the network that validates
best (`selection.py`), and writes it as C (`c_source.py`).

It shares its candidates and its report with `surrogatelib.compile`, but not its loop. That loop
adds runs until the error is within a bound, and needs dozens of runs to judge a bound. Here the
user fixes the number of examples, which may be 0, and learns the error that each start reaches.
"""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from surrogatelib.compnet.c_source import c_source
from surrogatelib.compnet.candidates import (
    FromExamples,
    FromRandom,
    FromText,
    SmallNetworkCandidate,
    TunedNetwork,
    graph_of,
)
from surrogatelib.compnet.labelling import LabelledRuns, label_function
from surrogatelib.compnet.network import LabelledRows
from surrogatelib.compnet.result import TextCompilation
from surrogatelib.compnet.selection import (
    FEWEST_TO_JUDGE_BY,
    LEAST_HELPFUL_GAIN,
    TEXT,
    choose_start,
    text_gain,
    text_helped,
)
from surrogatelib.core.errors import Notice, UserError, warn
from surrogatelib.core.examples import Examples
from surrogatelib.core.io.provenance import Provenance, package_versions
from surrogatelib.core.machine import describe_hardware
from surrogatelib.core.metrics import METRICS
from surrogatelib.core.scores import Metrics, tail_entries
from surrogatelib.core.spaces.boxes import Columns
from surrogatelib.numeric.models.surrogate import NumericSurrogate
from surrogatelib.numeric.programs.c_function import CFunction
from surrogatelib.techniques.analysis.intervals import HeldOutRuns, cross_conformal
from surrogatelib.techniques.compilation.timing import measure_call_seconds, measure_speeds
from surrogatelib.techniques.reporting.subject import Subject

MOST_EXAMPLES = 100_000
SECONDS_FOR_A_RUN = 2
# A test error above this brings a warning. NRMSE is the RMSE over the output's standard deviation.
_POOR_NRMSE = 0.2
# With at least this many examples, the warning blames the network's size and not a lack of data.
_PLENTY_OF_EXAMPLES = 100
# A warning lists at most this many kinds of C that the reader could not represent.
_MOST_UNREAD_NAMED = 3


def compile_function(
    path: str | Path,
    function: str,
    *,
    examples: int = 1024,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    seed: int = 0,
) -> TextCompilation:
    """Turn a C function into a network with two layers of four units, starting from its text.

    The candidates `FromText`, `FromExamples` and `FromRandom` are fine-tuned on the same examples,
    and the one that validates best is kept. With fewer than 100 examples, the start from the text
    gives way only to a clear winner, and with fewer than 10 it is always kept. The function is also
    run on 1,024 other inputs, only to report the errors and whether the text helped.

    Args:
        path: The C file. It is compiled and run, so it must be code that you trust.
        function: The function's name. It must take 1 to 9 numbers by value, and return one.
        examples: How many runs to fine-tune on, from 0 to 100,000. A fifth of them validate.
        ranges: The low and high of any argument, by name. The default is -1 to 1, or 0 to 1 for an
            unsigned argument.
        seed: Fixes the examples, and which of them validate.

    Returns:
        The surrogate, the same network in C, and the test error from each start.
    """
    _check_arguments(examples, seed)
    from_text = FromText(path, function)
    box = from_text.parsed.box(ranges or {})
    program = CFunction(Path(path), function, box, timeout=SECONDS_FOR_A_RUN)
    runs = label_function(program, examples, seed)
    n_examples = len(runs.training.rows)

    candidates: list[SmallNetworkCandidate] = [from_text]
    if n_examples:
        candidates.append(FromExamples(path, function))
    candidates.append(FromRandom(path, function))
    started = time.perf_counter()
    networks = {
        candidate.name: candidate.tune(box, runs.training, seed) for candidate in candidates
    }
    training_seconds = time.perf_counter() - started

    validation_rmse = {name: network.validation_rmse for name, network in networks.items()}
    chosen = choose_start(validation_rmse, n_examples, networks[TEXT].n_validation)
    errors = _table_of_errors(networks, chosen, runs.test)
    nrmse = float(errors.test_nrmse[chosen])
    gain = text_gain(errors.test_nrmse.to_dict())

    columns = Columns(box, (function,))
    surrogates = {
        name: NumericSurrogate.of_parts(
            network.parts(), columns=columns, model=from_text.recipe, metric="nrmse"
        )
        for name, network in networks.items()
    }
    provenance = Provenance(
        technique="compilation from text",
        program=program.identity,
        program_name=program.description,
        examples=n_examples,
        start=chosen,
        text_helped=text_helped(gain),
        seed=seed,
        hardware=describe_hardware(),
        versions=package_versions(),
    )
    unread = graph_of(from_text.parsed, box).unread
    warnings = runs.warnings + _unread_code_warnings(unread)
    warnings += _poor_surrogate_warnings(nrmse, examples)
    warnings += _unhelpful_text_warnings(gain, n_examples)
    timings = _measure_timings(surrogates, chosen, runs, training_seconds)
    test = Examples(runs.test.rows, runs.test.labels[:, 0])
    return TextCompilation(
        subject=Subject(program=program.description).with_columns(columns),
        surrogate=replace(_tested(surrogates[chosen], test, nrmse), provenance=provenance),
        c_source=c_source(function, box, networks[chosen].layers()),
        errors=errors,
        warnings=warn(warnings),
        timings=timings,
        test=test,
        failures=runs.failures,
        failed_inputs=runs.failed_inputs,
    )


def _tested(surrogate: NumericSurrogate, test: Examples, nrmse: float) -> NumericSurrogate:
    """The surrogate with its errors on the test rows, and error bars that those rows calibrate."""
    metric = METRICS["nrmse"].scaled_to(test.labels)
    predicted = surrogate.predict(test.inputs)
    metrics: Metrics = {"test_nrmse": nrmse}
    metrics |= tail_entries(*metric.tail(predicted, test.labels))
    bars = cross_conformal(surrogate.columns.inputs, metric, HeldOutRuns.of(test, predicted))
    return replace(surrogate, metrics=metrics, error_bars=bars)


def _check_arguments(examples: int, seed: int) -> None:
    if not isinstance(examples, int) or not 0 <= examples <= MOST_EXAMPLES:
        raise UserError(f"the examples must number 0 to {MOST_EXAMPLES:,}; got {examples}")
    if not isinstance(seed, int) or seed < 0:
        raise UserError(f"the seed must be a whole number, 0 or more; got {seed}")


def _table_of_errors(
    networks: Mapping[str, TunedNetwork], chosen: str, test: LabelledRows
) -> pd.DataFrame:
    """Tabulate each start's test RMSE and NRMSE, and mark the start that was chosen."""
    rmse = pd.Series({name: network.rmse(test) for name, network in networks.items()})
    spread = np.array(METRICS["nrmse"].scaled_to(test.labels).scale)
    columns = {"test_rmse": rmse, "test_nrmse": rmse / spread, "chosen": rmse.index == chosen}
    return pd.DataFrame(columns).rename_axis("start")


def _measure_timings(
    surrogates: Mapping[str, NumericSurrogate],
    chosen: str,
    runs: LabelledRuns,
    training_seconds: float,
) -> dict[str, Metrics]:
    """Time each start's surrogate.

    The chosen start also gets the time of one call and the cost of making it. From those, the
    report finds after how many calls the surrogate has paid for itself.
    """
    speeds = measure_speeds(surrogates, runs.test.rows, run_seconds=runs.run_seconds)
    timings = {name: speeds.metrics(name) for name in surrogates}
    if runs.run_seconds:
        timings[chosen]["call_seconds"] = measure_call_seconds(surrogates[chosen], runs.test.rows)
        timings[chosen]["cost_seconds"] = training_seconds + sum(runs.run_seconds)
    return timings


def _unread_code_warnings(unread: list[str]) -> list[Notice]:
    """Warn of any C that the reader left out, such as a pointer. `unread` describes each kind."""
    if not unread:
        return []
    listed = "; ".join(unread[:_MOST_UNREAD_NAMED])
    return [
        Notice("unread-code", f"The start may be poor, since the compiler cannot read {listed}.")
    ]


def _unhelpful_text_warnings(gain: float | None, n_examples: int) -> list[Notice]:
    """Say so if a start that reads no text did as well as the start from the text, or better."""
    if gain is None or text_helped(gain):
        return []
    finding = "the test error is about the same without it"
    advice = ""
    if gain <= 1 / LEAST_HELPFUL_GAIN:
        finding = f"the test error is {1 / gain:,.1f}× as large with it as without it"
        if n_examples < FEWEST_TO_JUDGE_BY:
            advice = f" With {FEWEST_TO_JUDGE_BY} examples or more, another start can be kept."
    return [Notice("text-did-not-help", f"The text did not help: {finding}.{advice}")]


def _poor_surrogate_warnings(nrmse: float, examples: int) -> list[Notice]:
    if not nrmse > _POOR_NRMSE:
        return []
    advice = "Give it more examples"
    if examples >= _PLENTY_OF_EXAMPLES:
        advice = "Try `surrogatelib compile`, which has larger models"
    return [Notice("poor-surrogate", f"The surrogate is poor, at {nrmse:.0%} NRMSE. {advice}.")]
