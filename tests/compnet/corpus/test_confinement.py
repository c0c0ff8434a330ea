"""The miner's harness inside a process that has a seccomp filter already, as in a container."""

import os
import subprocess
import sys

import pytest

from surrogatelib.core.running.processes import find_c_compiler

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="seccomp is Linux's")

# Runs a command under a filter that allows all, or with -DREFUSE all but a further filter.
LAUNCHER = """
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **arguments) {
    struct sock_filter rules[] = {
#ifdef REFUSE
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_seccomp, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
#endif
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) return 1;
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 1;
    return execv(arguments[1], arguments + 1);
}
"""
SCRIPT = """
import sys, numpy
from surrogatelib import UserError
from surrogatelib.compnet.corpus.running import RunStatus, run_functions
from surrogatelib.compnet.syntax import FunctionText
bodies = ['int unlink(const char *); return unlink("%s");' % sys.argv[1], "return 2 * x;"]
functions = [FunctionText("f", "float f(float x) { %s }" % body, 1) for body in bodies]
try:
    runs = run_functions(functions, numpy.array([[4.0]]), batch_size=2)
    print(*(RunStatus(status).name for status in runs.statuses), runs.outputs[1, 0])
except UserError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("flags", "printed"), [([], "CRASHED RAN 8.0"), (["-DREFUSE"], "cannot be confined")]
)
def test_a_function_is_confined_or_is_not_run(write, tmp_path, flags, printed):
    launcher, kept = tmp_path / "launcher", write("kept.txt", "")
    subprocess.run([find_c_compiler(), *flags, write("l.c", LAUNCHER), "-o", launcher], check=True)
    environment = os.environ | {"SURROGATELIB_CACHE": str(tmp_path / "cache")}
    command = [launcher, sys.executable, "-c", SCRIPT, kept]
    assert printed in subprocess.check_output(command, text=True, env=environment)
    assert kept.exists()
