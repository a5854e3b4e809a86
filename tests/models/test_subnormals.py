import platform
import subprocess
import sys

from tests.support.tiny_models import tiny_gpt2

HALVE_THE_SMALLEST_NORMAL = """
import sys
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.model import Query, Stop
from tokenwalk.models.onnx import subnormals

def show():
    print(sys.float_info.min / 2 > 0)

for _ in range(2):
    model = load_model(Choice(sys.argv[1]))
    show()
    model.predict([Query((1, 2, 3))], Stop())
    show()
with subnormals.flushed():
    show()
"""


def test_subnormals_are_flushed_in_a_pass_and_never_in_the_caller_s_own_arithmetic(tmp_path, cache):
    command = [sys.executable, "-c", HALVE_THE_SMALLEST_NORMAL, tiny_gpt2(tmp_path / "tiny").name]
    *outside, inside = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert outside == ["True"] * 4
    assert inside == "False" or platform.machine() != "x86_64"
