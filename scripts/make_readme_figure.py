"""Draw the README's picture from the recorded run: `python scripts/make_readme_figure.py`."""

from pathlib import Path

import matplotlib.pyplot as plt

from surrogatelib.core.style import use_style
from surrogatelib.publishing.records import read_record
from surrogatelib.techniques.plots import plot_candidates

use_style()
plot_candidates(plt.gca(), read_record("compilation")["candidates"], max_error=0.10)
plt.title("Surrogates of llvm-mca: the paper's (BERT) and ours (bag)")
plt.savefig(Path(__file__).parents[1] / "book" / "figures" / "result.png")
