"""Make the shipped surrogates of llvm-mca: `python scripts/make_compiled_models.py [CPU...]`.

It needs BHive on disk and LLVM 22. The inputs are all of BHive's blocks, the bundled ones, and
training blocks generated from those. They are split by the usual hash, so no shipped model has
trained on a test block of either dataset.
"""

import sys
from dataclasses import replace

import surrogatelib
from surrogatelib.core.executor import available_cores
from surrogatelib.x86.bag import Bag
from surrogatelib.x86.datasets import bhive_blocks, load_blocks
from surrogatelib.x86.decoding import fault
from surrogatelib.x86.generated import with_generated
from surrogatelib.x86.mca import LlvmMca
from surrogatelib.x86.models import SHIPPED_CPUS, SHIPPED_FOLDER

blocks = with_generated([b for b in bhive_blocks() + load_blocks("bundled").blocks if not fault(b)])
for cpu in sys.argv[1:] or SHIPPED_CPUS:
    result = surrogatelib.compile(
        LlvmMca(cpu), blocks, [Bag(48, epochs=30)], max_error=0.03, workers=available_cores()
    )
    print(f"{cpu}: {result}", flush=True)
    provenance = result.surrogate.provenance | {
        "command": f"python scripts/make_compiled_models.py {cpu}",
        "inputs": "BHive (Chen et al., IISWC 2019; an excerpt); "
        "the bundled blocks; training blocks generated from both",
    }
    replace(result.surrogate, provenance=provenance).save(SHIPPED_FOLDER / cpu)
