"""The Iris script, as people run it."""

import re
import runpy

import numpy as np
import pytest

import reference

from ..helpers import ROOT, finish, start_python

read_iris = runpy.run_path(str(ROOT / "scripts" / "iris_file.py"))["read_iris"]
TEXT = reference.IRIS_FILE.read_text()
LINES = TEXT.splitlines()
REVERSED = [",".join(line.split(",")[::-1]) for line in LINES]


@pytest.mark.slow
def test_reproduction(tmp_path):
    output = finish(start_python("scripts/reproduce_iris.py", "--plot", tmp_path / "iris.png"))
    assert float(re.search(r"difference in theta: (\S+)", output)[1]) < 1e-10
    means = [float(mean) for mean in re.findall(r"(?:ran|meant|defaults) +([\d.]+)%", output)]
    assert means == pytest.approx([97, 34, 96], abs=2)
    assert "classifies 97.33%" in output
    assert (tmp_path / "iris.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES[1:]),
        "\ufeffIris, 1936\n\n" + TEXT.upper().replace("\n", "\r\n\r\n"),
        TEXT.replace(",", ";").replace(".", ",") + ";;;;\n",
        TEXT.replace(",", "\t").replace("\tv", "\tIris-v"),
        TEXT.replace(",", "   "),
        "\n".join(f'"{i}",{line}' for i, line in enumerate(LINES)),
        "\n".join(REVERSED),
        TEXT.replace("setosa", "0").replace("versicolor", "1").replace("virginica", "2"),
        "# " + "\n".join(REVERSED),
        "\n".join([f"site,note,{LINES[0]},year", *(f"Gaspé,,{x},1935" for x in LINES[1:])]),
    ],
    ids=range(10),
)
def test_iris_as_people_keep_it(text, tmp_path, iris):
    (tmp_path / "iris").write_bytes(text.encode())
    np.testing.assert_array_equal(read_iris(tmp_path / "iris"), np.column_stack(iris))


@pytest.mark.parametrize(
    "line",
    [
        "5.1,3.5,,0.2,setosa",
        "5.1,3.5,1.4,0.2,rose",
        "5.1,3.5,1.4,nan,setosa",
        "#N/A,3.5,1.4,0.2,setosa",
        "NA,NA,NA,0.2,setosa",
        "5.1,3.5,1.4,0.2,setosa\tnote",
    ],
)
@pytest.mark.parametrize("position", [0, 1, 40])
def test_an_unreadable_line_is_named(line, position, tmp_path):
    (tmp_path / "iris").write_text("\n".join([*LINES[:position], line, *LINES[position + 1 :]]))
    with pytest.raises(ValueError, match=f"line {position + 1}:"):
        read_iris(tmp_path / "iris")
