"""The surrogates that ship with the library, and users' own."""

from pathlib import Path

from surrogatelib.core.errors import UserError
from surrogatelib.core.surrogate import read_surrogate
from surrogatelib.x86.bag import BagSurrogate
from surrogatelib.x86.bert import BertSurrogate
from surrogatelib.x86.surrogate import BlockSurrogate

KINDS: list[type[BlockSurrogate]] = [BagSurrogate, BertSurrogate]
SHIPPED_CPUS = ("haswell", "skylake", "ivybridge", "znver4")
SHIPPED_FOLDER = Path(__file__).with_name("data") / "compiled"


def load_model(model: str | Path = "compiled", cpu: str | None = None) -> BlockSurrogate:
    """The shipped surrogate of llvm-mca for `cpu` (Haswell by default), or the one in a folder.

    A folder's surrogate is refused if it was made for another CPU than the one named.
    """
    if model == "compiled":
        cpu = cpu or SHIPPED_CPUS[0]
        if cpu not in SHIPPED_CPUS:
            raise UserError(
                f"no surrogate is shipped for {cpu!r}, only for {', '.join(SHIPPED_CPUS)}. Make "
                f"one with `surrogatelib x86 compile --cpu {cpu} -o DIR`, and pass `--model DIR`"
            )
        model = SHIPPED_FOLDER / cpu
    elif not Path(model).is_dir():
        raise UserError(f"{model}: not `compiled`, and not a folder that holds a surrogate")
    surrogate = read_surrogate(Path(model), KINDS)
    if cpu and surrogate.cpu not in (cpu, None):
        raise UserError(f"{model}: this surrogate is for {surrogate.cpu}, not {cpu}")
    return surrogate
