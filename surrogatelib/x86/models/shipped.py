"""Load a trained surrogate of x86 basic blocks: one that ships with the library, or a user's own.

`load_model` insists on a model for the CPU that is asked for. `load_start` finds a starting point
for fine-tuning, and so settles for the model of a similar CPU.
"""

from importlib import import_module
from pathlib import Path

from surrogatelib.core.errors import UserError
from surrogatelib.core.io.surrogate_folders import read_header
from surrogatelib.x86.models.bottleneck import BottleneckSurrogate
from surrogatelib.x86.models.surrogate import BlockSurrogate

# The CPUs for which each model is shipped.
SHIPPED_MODELS = {
    "compiled": ("haswell", "skylake", "ivybridge", "znver3", "znver4"),
    "pretrained": ("haswell", "skylake", "ivybridge", "znver3", "znver4"),
    "adapted": ("haswell", "skylake", "ivybridge"),
}
SHIPPED_FOLDER = Path(__file__).parents[1] / "data"

# The `x86` command that makes a model for a CPU that has none.
_COMMANDS = {
    "compiled": "compile --cpu {cpu}",
    "adapted": "adapt TIMINGS.csv --cpu {cpu}",
}
_BEFORE_ZEN = ("bdver", "btver", "amdfam", "barcelona", "k8", "opteron", "athlon")
# Each key is a CPU with a shipped model. The first that has a prefix of a CPU's name serves for it.
_SIMILAR_CPUS = {
    "znver3": ("znver1", "znver2", *_BEFORE_ZEN),
    "znver4": ("znver",),
    "ivybridge": ("ivybridge", "sandybridge", "westmere", "nehalem", "core2", "penryn"),
    "haswell": ("haswell", "broadwell"),
}
# Any other CPU starts from this model.
_NEWEST_INTEL = "skylake"


def load_model(model: str | Path = "compiled", cpu: str | None = None) -> BlockSurrogate:
    """Load a shipped surrogate of blocks, or the one in a folder.

    Args:
        model: A folder, or one of three names. "compiled" is the fast surrogate of llvm-mca.
            "pretrained" is a slower surrogate of llvm-mca with more input features, which is made
            to be adapted. "adapted" is the pretrained model after fine-tuning on the BHive
            dataset's timings of real hardware.
        cpu: The CPU's name in llvm-mca; by default Haswell. If a CPU is named, a folder's surrogate
            for any other CPU is refused.

    Returns:
        The surrogate.

    Example:
        >>> imul = bytes.fromhex("480fafc1")  # imul rax, rcx
        >>> load_model("compiled", "skylake").predict([imul]).round()
        array([3.])
    """
    if isinstance(model, str) and model in SHIPPED_MODELS:
        folder: str | Path = _shipped_folder(model, cpu or "haswell")
    elif Path(model).is_dir():
        folder = model
    else:
        names = ", ".join(SHIPPED_MODELS)
        raise UserError(f"{model}: not a shipped model ({names}), and not a folder that holds one")

    # The other kinds import Numba, which takes longer than this one needs for most files.
    if read_header(Path(folder)).get("network") != BottleneckSurrogate.network:
        import_module("surrogatelib.x86.models.kinds")
    surrogate = BlockSurrogate.load(folder)
    if cpu and surrogate.cpu and surrogate.cpu != cpu:
        raise UserError(f"{folder}: this surrogate is for {surrogate.cpu}, not {cpu}")
    return surrogate


def load_start(model: str | Path, cpu: str | None) -> BlockSurrogate:
    """Load a surrogate to adapt to a CPU. Unlike `load_model`, it accepts any CPU.

    Args:
        model: A folder, or the name of a shipped model, as for `load_model`.
        cpu: The CPU that was measured, as llvm-mca names it. None means Haswell.

    Returns:
        The folder's surrogate, or the shipped one whose CPU is most like `cpu`.

    Example:
        >>> load_start("pretrained", "znver5").cpu
        'znver4'
    """
    if cpu is None or model not in SHIPPED_MODELS:
        return load_model(model)
    similar = [name for name, prefixes in _SIMILAR_CPUS.items() if cpu.startswith(prefixes)]
    best_first = [cpu, *similar, _NEWEST_INTEL]
    shipped = [name for name in best_first if name in SHIPPED_MODELS[model]]
    return load_model(model, shipped[0])


def _shipped_folder(model: str, cpu: str) -> Path:
    if cpu in SHIPPED_MODELS[model]:
        return SHIPPED_FOLDER / model / cpu
    cpus = ", ".join(SHIPPED_MODELS[model])
    message = f"no {model} surrogate is shipped for {cpu!r}, only for {cpus}"
    if model in _COMMANDS:
        command = _COMMANDS[model].format(cpu=cpu)
        message += f". Make one with `surrogatelib x86 {command} -o DIR`, and pass `--model DIR`"
    raise UserError(message)
