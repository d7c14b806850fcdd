"""The benchmarks take half an hour, so only the shortest is run here."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest
from examples import block

from benchmarks.__main__ import run
from cosmo.errors import CosmoError


def test_a_benchmark_writes_its_tables(tmp_path):
    run(("processor",), tmp_path / "bench.csv")
    details = pd.read_csv(tmp_path / "bench-details.csv").set_index("name")["value"]
    assert details["processor: matrix products in float32"] > 0 and (tmp_path / "bench.csv").exists()
    with pytest.raises(CosmoError, match="the benchmarks are processor, train"):
        run(("typo",), tmp_path / "bench.csv")


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs Linux and gcc")
def test_the_library_for_amd_processors_is_loaded(tmp_path):
    ask = f"{sys.executable} -c 'import ctypes; print(ctypes.CDLL(None).mkl_serv_intel_cpu_true())'"
    script = block("docs/speed.md", "sh", "mkl.so").replace("cosmo doctor", ask)
    assert subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True).stdout == "1\n"
