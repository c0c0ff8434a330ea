import numpy as np

from surrogatelib.core.machine_code import NativeKernel
from surrogatelib.x86.isa.decoding import decode
from surrogatelib.x86.simulator.variants import variant_numbers


def test_saved_machine_code_is_reused_unless_it_is_damaged(monkeypatch, tmp_path):
    records, _ = decode([bytes.fromhex("4801c3480307")])
    expected = variant_numbers(records)
    compilations = []
    compile_kernel = NativeKernel._compile
    monkeypatch.setattr(NativeKernel, "_folder", lambda self: tmp_path)
    monkeypatch.setattr(
        NativeKernel, "_compile", lambda self: compilations.append(1) or compile_kernel(self)
    )

    def call_afresh():
        numbers = np.zeros(len(records), np.intp)
        NativeKernel("surrogatelib.x86.simulator.variant_kernel")(records, numbers)
        assert np.array_equal(numbers, expected)
        return len(compilations)

    assert [call_afresh(), call_afresh()] == [1, 1]
    (saved,) = tmp_path.iterdir()
    saved.write_bytes(saved.read_bytes()[:100])
    assert [call_afresh(), call_afresh()] == [2, 2]
