"""Train the cost model that comes with the library: `python scripts/make_cost_model.py`.

The model predicts the run time of a *kernel*, a part of a tensor program that is compiled as one
unit. It learns from the timings that `measure_tensor_kernels.py` made. Only the training programs
of the "random" split are used, so that split's test programs stay unseen.
"""

from surrogatebook.studies.tensor.comparison import train_ours
from surrogatelib.tensor import load_timings
from surrogatelib.tensor.cost.model import SHIPPED_MODEL

EPOCHS = 30


def main() -> None:
    timings = load_timings()
    model = train_ours(timings.split("random"), timings.cpu, EPOCHS).model
    model.save(SHIPPED_MODEL)


if __name__ == "__main__":
    main()
