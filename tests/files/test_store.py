import json

import numpy as np
import pytest

from pwaopt import InputError, PWAFunction, PWASystem, load, save
from pwaopt.core.partition import Partition

RNG = np.random.default_rng(0)
SYSTEM = PWASystem(*(RNG.normal(size=s) for s in [(2, 2, 2), (2, 2, 1), (2, 2), (2, 4)]))
REGIONS = Partition(RNG.normal(size=(3, 6)), (0, 2), np.ones(2), "tournament", 2)
FUNCTION = PWAFunction(REGIONS, RNG.normal(size=(3, 1, 2)), (1,), np.ones(1), 3)


def edited(tmp_path, value, change):
    path = tmp_path / "file.json"
    save(value, path)
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))
    return path


def test_a_system_and_a_function_come_back_exactly(tmp_path):
    save(SYSTEM, tmp_path / "s.json")
    save(FUNCTION, tmp_path / "f.json")
    x = RNG.normal(size=(50, 3))
    assert (load(tmp_path / "f.json").predict(x) == FUNCTION.predict(x)).all()
    states, inputs = x[:, :2], x[:, 2:]
    assert (load(tmp_path / "s.json").step(states, inputs) == SYSTEM.step(states, inputs)).all()


@pytest.mark.parametrize(
    ("value", "change", "message"),
    [
        (SYSTEM, lambda c: c.pop("guards"), "field 'guards'"),
        (SYSTEM, lambda c: c.update(gaurds=c.pop("guards")), "'gaurds': unknown field"),
        (SYSTEM, lambda c: c["A"][1][0].__setitem__(1, "x"), r"'A\[1\]\[0\]\[1\]'.*not 'x'"),
        (SYSTEM, lambda c: c["c"][0].__setitem__(0, float("nan")), r"'c\[0\]\[0\]'.*finite"),
        (SYSTEM, lambda c: c["A"][1][1].pop(), r"'A\[1\]': entry 1 has shape"),
        (SYSTEM, lambda c: c["c"].pop(), "c must have shape"),
        (SYSTEM, lambda c: c.update(version=99), '"version" is 99'),
        (SYSTEM, lambda c: c.update(kind="../store"), 'unknown "kind"'),
        (SYSTEM, lambda c: c.pop("format"), "not a pwaopt file"),
        (FUNCTION, lambda c: c["partition"]["weights"].pop(), "'partition.weights' needs 3"),
        (FUNCTION, lambda c: c.update(regress_on=[3]), "'regress_on' holds 3"),
        (FUNCTION, lambda c: c["partition"].update(kind="forest"), "'partition.kind'"),
    ],
)
def test_an_error_names_the_file_and_the_field(tmp_path, value, change, message):
    with pytest.raises(InputError, match=f"file.json: .*{message}"):
        load(edited(tmp_path, value, change))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_by_a_windows_editor_loads(tmp_path, encoding):
    path = edited(tmp_path, FUNCTION, lambda c: c.update(feature_names=["a", "b", "NAME"]))
    path.write_text(path.read_text().replace("NAME", "Größe"), encoding, newline="\r\n")
    assert load(path).feature_names[2] == "Größe"


@pytest.mark.parametrize(
    ("text", "message"), [('{"a": 1,\n}', "line 2"), ('{"a": 1, "a": 2}', "'a' appears twice")]
)
def test_damaged_json_is_refused(tmp_path, text, message):
    (tmp_path / "f.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "f.json")
