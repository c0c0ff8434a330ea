"""Two circuits for ngspice: a coil that rings, and a one-transistor amplifier."""

import re
from pathlib import Path

from surrogatelib.core.running.processes import run_tool

COIL_NETLIST = """A step of one volt, through a known resistor, into a real coil
Vstep  source 0     PULSE(0 1 0 1u 1u 1 2)
Rknown source top   20k
Lcoil  top    wire  {millihenries}m
Rwire  wire   0     {ohms}
Cturns top    0     {nanofarads}n
.control
tran 1u 400u
wrdata ringing.txt v(top)
quit
.endc
.end
"""

COIL_SPEC = """
[program]
command = ["ngspice", "-b", "coil.cir"]
template = "coil.cir"
read = "ringing.txt"
along = "t"
outputs = ["volts"]

[parameters]
millihenries = { low = 20, high = 80, default = 47 }
ohms = { low = 50, high = 1000, default = 200, scale = "log" }
nanofarads = { low = 1, high = 8, default = 3.3 }
"""

AMPLIFIER_NETLIST = """One NPN transistor, with a common emitter and a load of 100 pF
.model small NPN(IS=6.7e-15 BF=250 VAF=74 RB=10 TF=3e-10 CJE=4.5e-12 CJC=3.6e-12)
Vsupply rail      0         12
Vsignal signal    0         DC 0 AC 1
Rsignal signal    coupled   600
Ccouple coupled   base      10u
Rupper  rail      base      {bias_ohms}
Rlower  base      0         10k
Rload   rail      collector {collector_ohms}
Cload   collector 0         100p
Rtail   emitter   0         {emitter_ohms}
Qonly   collector base emitter small
.control
op
let mw = -1000 * v(rail) * i(Vsupply)
print mw
ac dec 40 100 1e9
meas ac gain find vm(collector) at=2000
let half_power = gain * sqrt(0.5)
meas ac bw when vm(collector)=$&half_power fall=1
quit
.endc
.end
"""

AMPLIFIER_SPEC = """
[program]
command = ["ngspice", "-b", "amplifier.cir"]
template = "amplifier.cir"
outputs = ["gain", "bw", "mw"]

[inputs]
bias_ohms = { low = 40e3, high = 120e3 }
collector_ohms = { low = 500, high = 10e3, scale = "log" }
emitter_ohms = { low = 20, high = 1000, scale = "log" }
"""


def write_circuits(folder: Path) -> tuple[Path, Path]:
    """Write both netlists into a folder, and return the paths of the two specs."""
    folder.mkdir(exist_ok=True)
    files = {
        "coil.cir": COIL_NETLIST,
        "coil.toml": COIL_SPEC,
        "amplifier.cir": AMPLIFIER_NETLIST,
        "amplifier.toml": AMPLIFIER_SPEC,
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder / "coil.toml", folder / "amplifier.toml"


def ngspice_version() -> str:
    """The version of the ngspice that is on `PATH`."""
    printed = run_tool(["ngspice", "--version"], seconds=30).stdout
    return re.findall(r"ngspice-(\S+)", printed)[0]
