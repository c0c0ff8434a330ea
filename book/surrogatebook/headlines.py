"""The headline results, read from the records. The README and the welcome page both show these.

Each is a comparison of like with like: the methods in a column had the same budget and the same
test, in one run. The best rival is always among them, whether it wins or not.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from surrogatebook.claims.kaufman import errors_by_program
from surrogatebook.estimates import geometric_mean_of_runs
from surrogatebook.records import read_record
from surrogatebook.style import ratio_text


@dataclass(frozen=True)
class Column:
    """One measure of several methods.

    Fields:
        values: By the name of the method.
        to_text: Formats a value.
        choose_best: `min` or `max`.
    """

    values: Mapping[str, float]
    to_text: Callable[[float], str] = "{:.1%}".format
    choose_best: Callable[[Iterable[float]], float] = min


@dataclass(frozen=True, kw_only=True)
class Headline:
    """A table of methods, with the sentences that it needs.

    Fields:
        title: The task.
        introduction: What the numbers are.
        columns: By their headings. All have the same methods.
        controls: Rows that are there for scale, and cannot win.
        remark: What a reader would get wrong from the table alone.
    """

    title: str
    introduction: str
    columns: Mapping[str, Column]
    controls: tuple[str, ...] = ()
    remark: str

    def markdown(self) -> str:
        """As a section of the README, with each column's best value in bold."""
        cells = pd.DataFrame({name: self._cells(each) for name, each in self.columns.items()})
        rows = [["", *cells.columns], ["---"] * (1 + len(cells.columns)), *cells.itertuples()]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return f"**{self.title}.** {self.introduction}\n\n{table}\n\n{self.remark}"

    def _cells(self, column: Column) -> dict[str, str]:
        rivals = [value for name, value in column.values.items() if name not in self.controls]
        best = column.to_text(column.choose_best(rivals))
        cells = {}
        for name, value in column.values.items():
            text = column.to_text(value)
            cells[name] = f"**{text}**" if text == best and name not in self.controls else text
        return cells


def _renamed(values: pd.Series, names: Mapping[str, str]) -> dict[str, float]:
    """The values of some of a record's methods, under the names that readers see."""
    return {shown: float(values[recorded]) for recorded, shown in names.items()}


def _times(ratio: float) -> str:
    return f"{ratio_text(ratio)}×"


def copying_llvm_mca() -> Headline:
    """Surrogate compilation."""
    compilation = read_record("compilation")
    candidates = compilation["candidates"]
    names = {
        "BERT-16": "The paper's BERT, fastest",
        "BERT-64": "The paper's BERT, most accurate",
        "bag-64": "Ours, most accurate",
    }
    shipped = read_record("loops")["compiled"].loc["haswell"].set_index("blocks").mape
    speeds = read_record("speed")["speeds"].speed_up
    simulator_speeds = read_record("speed-builtin")["speeds"].speed_up
    return Headline(
        title="A copy of llvm-mca 22",
        introduction=(
            "Speeds are on one core, from bytes in memory. BERT had 40 of the paper's 500 epochs, "
            "and runs one block at a time, as it does there. Ours runs in batches, which is part "
            "of its lead in speed."
        ),
        columns={
            "Error against llvm-mca": Column(_renamed(candidates.test_mape, names)),
            "Speed-up": Column(_renamed(candidates.speed_up, names), _times, max),
        },
        remark=(
            "As a whole process that reads assembly, the fastest BERT is "
            f"{candidates.process_speed_up['BERT-16']:.1f}× as fast as llvm-mca. "
            "All three learn every cost. The shipped surrogate reads llvm-mca's table instead. "
            f"Its error is {shipped.pop('BHive'):.1%}, or "
            f"{read_record('near-twins')['errors'].new_mape['compiled']:.1%} on blocks with no "
            "near twin (a block with the same opcodes in the same order) in its training set, and "
            f"{shipped.min():.1%} to {shipped.max():.1%} on four sets of hot loops. "
            "As a whole process, on 100,000 blocks, it is "
            f"{speeds['surrogate from hex, whole process']:.0f}× as fast as llvm-mca from hex, and "
            f"{speeds['surrogate from assembly, whole process']:.0f}× from assembly. The built-in "
            "simulator, which is no surrogate, is far more accurate "
            f"({read_record('simulator')['agreement'].mape['haswell']:.3%}), but only "
            f"{simulator_speeds['built-in simulator from hex, whole process']:.0f}× as fast as "
            "llvm-mca (as a whole process from hex, on 20,000 blocks)."
        ),
    )


def predicting_the_cpu() -> Headline:
    """Surrogate adaptation."""
    errors = read_record("adaptation")["sweep"].pivot_table("mape", "method", "labels")
    names = {
        "llvm-mca": "llvm-mca 22, which uses none",
        "BERT adapted": "The paper's BERT, adapted",
        "residual": "Residual trees on llvm-mca",
        "Flow from scratch": "Our network, from scratch",
        "Flow adapted": "Ours, adapted",
    }
    near_twins = read_record("near-twins")["errors"]
    wider_bert = read_record("adapted-bert")["sweep"].mape
    return Headline(
        title="A predictor of the real CPU",
        introduction="The error against the hardware, by the number of timings to learn from.",
        columns={
            f"{labels:,}": Column(_renamed(errors[labels], names))
            for labels in (100, 1000, errors.columns.max())
        },
        remark=(
            "These are means of three seeds. Our network reads llvm-mca's table even from scratch, "
            "so pretraining adds little to it. The shipped adapted surrogate was trained apart "
            f"from these. It has {near_twins.mape['adapted']:.1%}, or "
            f"{near_twins.new_mape['adapted']:.1%} on blocks with no near twin, where llvm-mca has "
            f"{near_twins.new_mape['llvm-mca']:.1%}. One run of a wider BERT, copied from llvm-mca "
            f"8 as in the paper, reached {wider_bert.iloc[-1]:.1%} on {wider_bert.index[-1]:,} "
            "timings."
        ),
    )


def fitting_the_table() -> Headline:
    """Surrogate optimization."""
    errors = read_record("budgets")["runs"].pivot_table("test_mape", "method", "budget")
    names = {
        "coordinate descent": "Coordinate descent, with no surrogate",
        "through a surrogate": "Ours, through a surrogate",
    }
    longest = read_record("optimization")["methods"]
    from_random = read_record("difftune")["runs"].test_mape["DiffTune's protocol"]
    return Headline(
        title="A better table for the simulator",
        introduction=(
            f"The error against the hardware, from the default's {longest.before['ours']:.1%}, "
            "by the number of simulations."
        ),
        columns={f"{budget:,}": Column(_renamed(errors[budget], names)) for budget in errors},
        remark=(
            "The last column is one seed, and the others are means of three. Only at the smallest "
            "budget is the surrogate's lead greater than the gaps between seeds. There both had "
            "the same timings; at the others, each had as many as suited it, and the surrogate "
            "up to four times as many. "
            f"The shipped `learned` table ({longest.after['coordinate descent']:.1%}) was made by "
            "coordinate descent alone, with three million. With a surrogate first, the same budget "
            f"gave {longest.after['ours']:.1%}. The paper's own protocol starts from a random "
            f"table. With our small LSTM it ends at "
            f"{geometric_mean_of_runs(from_random).value:.0%}, where the paper has 23.7%."
        ),
    )


def numeric_functions() -> Headline:
    """`compile`, beside other libraries."""
    fits = read_record("peers")["fits"].query("runs == 100")
    errors = fits.pivot_table("rmse", "method", "function", sort=False)
    names = {
        "autoemulate": "AutoEmulate",
        "smt": "SMT",
        "smt_in_logarithms": "SMT, in logarithms",
        "surrogatelib": "Ours",
    }
    return Headline(
        title="Five standard formulas",
        introduction="The RMSE of a surrogate made from 100 runs, for one seed.",
        columns={
            function.replace("_", " "): Column(_renamed(errors[function], names), "{:.2g}".format)
            for function in errors
        },
        remark=(
            "Ours tries logarithms unasked. On the first four formulas, that explains a part of "
            "its lead over plain SMT."
        ),
    )


def compiling_c() -> Headline:
    """Starts for a small network, from the text of a C function."""
    gains = read_record("compnet")["gains"].set_index("method", append=True)
    names = {
        "CompNet": "CompNet, briefly trained",
        "MAML": "MAML, which reads no text",
        "no text": "Our fit, with no text",
        "ours": "Ours",
        "interpreter": "An interpreter, and our fit",
    }
    measures = {
        "Generated": ("generated", "gain"),
        "Generated, median": ("generated", "50th"),
        "Real": ("real, ordinary", "gain"),
        "Real, median": ("real, ordinary", "50th"),
        "Parrot kernels": ("Parrot", "gain"),
    }
    return Headline(
        title="First weights for a C function",
        introduction=(
            "How many times lower the test loss is than from random weights: the geometric mean, "
            "or the median, over functions and five amounts of data, from none to all."
        ),
        columns={
            heading: Column(_renamed(gains.loc[functions][measure], names), _times, max)
            for heading, (functions, measure) in measures.items()
        },
        controls=(names["interpreter"],),
        remark=(
            "Our fit is by Levenberg-Marquardt, and the baseline has only Adam, which often "
            "stalls. "
            "The interpreter runs the function, so it is only a control. The text helps only with "
            "few examples: with many, our fit does better without it. Half the generated functions "
            "are from templates seen in training. Real functions that are only tables of "
            "coefficients are left out. Four Parrot kernels are too few to establish any gain."
        ),
    )


def tensor_kernels() -> Headline:
    """Cost models."""
    record = read_record("cost-model")
    errors = {split: errors_by_program(split).median() for split in ("random", "dissimilar")}
    taus = record["tile"].loc["random"].groupby("method").tau.median()
    names = {"GraphSAGE": "The paper's graph network", "analytical": "A calibrated formula"}
    names["ours"] = "Ours"
    taus["GraphSAGE"] = taus[["GraphSAGE, hinge", "GraphSAGE, logistic"]].max()
    return Headline(
        title="The time of a tensor kernel",
        introduction="Medians over programs that no model trained on, on one thread of a Zen 4.",
        columns={
            "Error, familiar families": Column(_renamed(errors["random"], names)),
            "Error, unseen families": Column(_renamed(errors["dissimilar"], names)),
            "Ranking of tiles (τ)": Column(_renamed(taus, names), "{:.2f}".format, max),
        },
        remark=(
            "Errors are on kernels of 5 µs or more. Tiles are from the familiar families, and the "
            "graph network ranks them with the better of its two rank losses. The networks had far "
            "fewer timings than the paper's. The graph network's error on familiar families is "
            "over three seeds, and the other figures have one."
        ),
    )


def tensor_models() -> Headline:
    """Tuned models beside their rivals."""
    models = read_record("tensor-models")["models"]
    names = {"eager PyTorch": "Eager PyTorch", "ONNX Runtime": "ONNX Runtime", "tuned": "Ours"}
    ratios = models[list(names)].div(models["ONNX Runtime"], axis="index")
    rows = {
        "ResNet-18": "resnet18",
        "MobileNetV2": "mbv2",
        "A small BERT": "bert",
        "An LSTM": "lstm",
    }
    by_heading = {heading: ratios.loc[model] for heading, model in rows.items()}
    by_heading["Ten models"] = np.exp(np.log(ratios).mean())
    return Headline(
        title="Running a PyTorch model",
        introduction="Time over ONNX Runtime's, on one thread of a Zen 5, after 60 s of tuning.",
        columns={
            heading: Column(_renamed(values, names), "{:.2f}".format)
            for heading, values in by_heading.items()
        },
        remark="The last column is a geometric mean. The batch is one, and the weights are random.",
    )


def readme_results() -> str:
    """The tables of the README's section on results."""
    comparisons = [
        copying_llvm_mca(),
        predicting_the_cpu(),
        fitting_the_table(),
        numeric_functions(),
        compiling_c(),
        tensor_kernels(),
        tensor_models(),
    ]
    return "\n\n".join(comparison.markdown() for comparison in comparisons)
