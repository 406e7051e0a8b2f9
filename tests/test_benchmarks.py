"""The benchmarks' own counting and checking. No speed is tested."""

import json
import subprocess
import sys
from pkgutil import resolve_name

import chex
import jax
import numpy as np
import pytest

from benchmarks import accelerator, hlo, machine, profile, release, results, speed
from benchmarks.accelerator_parts import SMALL, compared, shares, speeds
from tests.scenes import KEY

PROGRAM = """HloModule example

%store (old: f32[100,8], new: f32[1,8]) -> f32[100,8] {
  %old = f32[100,8]{1,0} parameter(0)
  %new = f32[1,8]{1,0} parameter(1)
  ROOT %stored = f32[100,8]{1,0} dynamic-update-slice(%old, %new), metadata={op_name="a = b(c)"}
}

%light (x: s32[]) -> s32[] {
  %x = s32[] parameter(0)
  ROOT %copied = s32[] copy(%x)
}

%heavy (y: s32[]) -> s32[] {
  %y = s32[] parameter(0)
  %twice = s32[] add(%y, %y)
  ROOT %thrice = s32[] add(%twice, %y)
}

%round (carry: (f32[100,8], s32[])) -> (f32[100,8], s32[]) {
  %carry = (f32[100,8]{1,0}, /*index=1*/s32[]) parameter(0)
  %kept = f32[100,8]{1,0} fusion(%carry), kind=kLoop, calls=%store
  %either = s32[] conditional(%carry), branch_computations={%heavy, %light}
  %again = s32[] while(%either), condition=%light, body=%heavy
  ROOT %next = (f32[100,8]{1,0}, s32[]) tuple(%kept, %again)
}

ENTRY %main (start: f32[100,8]) -> f32[100,8] {
  %start = f32[100,8]{1,0} parameter(0)
  %product = (bf16[5,2]{1,0}, s8[4096]{0}) custom-call(%start)
  %flags = pred[3]{0} compare(%start, %start)
  ROOT %loop = f32[100,8]{1,0} while(%start), body=%round, backend_config={"known_trip_count":{"n":"10"}}
}
"""


@pytest.mark.parametrize("row", ["rules", "compact", "writing", "training_dense"])
def test_a_trial_gives_a_carry_that_it_can_take_again(row):
    def before_and_after():
        trial = speed.ROWS[row][0](4)
        return trial.carry, trial.call(trial.carry, KEY)

    chex.assert_trees_all_equal_shapes_and_dtypes(*jax.eval_shape(before_and_after))


def test_the_comparison_with_the_last_release_starts_on_its_package(tmp_path):
    try:
        tree = release.earlier_tree("c24e9e2", tmp_path)
    except (subprocess.CalledProcessError, FileNotFoundError):
        pytest.skip("this copy has no git history")
    assert release.cold(tree, release.package_root) == tree


@pytest.mark.parametrize(
    ("after", "change"),
    [([0.5, 200, np.nan], 0), ([0.75, 220, np.nan], 0.25), ([0.5, 200, 1], np.inf), ([0.5, 200], np.inf)],
)
def test_any_change_in_a_result_shows(after, change):
    assert results.largest_change({"x": np.array([0.5, 200, np.nan])}, {"x": np.array(after)}) == change


def test_the_functions_that_the_profile_names_exist():
    assert all(callable(resolve_name(path)) for paths in profile.PARTS.values() for path in paths)


def test_the_census_of_a_small_program():
    # Each of 10 rounds stores 32 bytes, copies 4, and waits twice. Before them come 20 bytes and 3.
    assert hlo.census(hlo.parse(PROGRAM)) == {"kernels": 22, "waits": 20, "bytes": 383}


@pytest.mark.parametrize(("other", "differ"), [(1, 0), (np.nextafter(np.float32(1), 2), 1), (np.nan, 1)])
def test_one_bit_fails_a_comparison(other, differ):
    row = compared("x", *({"a": np.uint8([0, 9]), "b": np.float32([value])} for value in (1, other)))
    assert (row["numbers"], row["that differ"], row["passed"]) == (3, differ, not differ)
    json.dumps(row, allow_nan=False)


def test_the_check_of_shares_divides_by_three():
    rewards = shares(jax.devices()[0])
    assert rewards[29].tolist() == [1, 1, 1]
    assert np.allclose(rewards.T, [np.arange(1, 1001) / 30] * 3, rtol=1e-6, atol=0)


@pytest.mark.parametrize("kind", [ValueError, jax.errors.JaxRuntimeError])
def test_only_running_out_of_memory_leaves_an_empty_cell(kind):
    def make(size):
        raise kind("RESOURCE_EXHAUSTED: Out of memory" if size > 1 else "another fault")

    assert [row["steps a second"] for row in speeds({"game": make}, (2,))] == [None]
    with pytest.raises(kind):
        list(speeds({"game": make}, (1,)))


def test_a_cpu_is_not_taken_for_an_accelerator(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(accelerator, "in_new_process", lambda ask: ask())
    monkeypatch.setattr(sys, "argv", ["accelerator", "--out", str(tmp_path / "report"), "--minutes", "0"])
    with pytest.raises(SystemExit):
        accelerator.main()
    assert ("only a CPU" in capsys.readouterr().err, list(tmp_path.iterdir())) == (True, [])


def test_a_part_is_stopped_when_its_time_is_up():
    assert accelerator.run_part("sweep", SMALL, 0)["status"] == "out of time"


def test_each_part_is_saved_before_the_next_and_a_failure_shows(tmp_path, monkeypatch):
    saved = []

    def run_part(name, *_):
        saved.append(sorted(path.name for path in tmp_path.iterdir()))
        rows = [{"what": "rules", "numbers": 1200, "gap": 0.12345, "passed": False, "speed": None}]
        return {"status": "failed" if name == "agreement" else "done", "seconds": 3, "rows": rows}

    monkeypatch.setattr(accelerator, "run_part", run_part)
    monkeypatch.setattr(accelerator, "in_new_process", lambda ask: ask is machine.describe and "a card")
    monkeypatch.setattr(sys, "argv", ["accelerator", "--out", str(tmp_path), "--parts", "agreement", "games"])
    assert accelerator.main() == 1
    assert saved == [[], ["report.json", "report.md"]]
    assert list(json.loads((tmp_path / "report.json").read_text())["parts"]) == ["agreement", "games"]
    assert "| rules | 1,200 | 0.123 | no |  |" in (tmp_path / "report.md").read_text()
    with pytest.raises(SystemExit):
        accelerator.main()
