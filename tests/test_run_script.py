"""What `./run` installs and uses, on made-up machines. Its Python is a stub, so nothing is downloaded."""

import shutil
import subprocess

import pytest

from tests.manual import ROOT

TOOLS = "awk cat cmp cp dirname flock grep mkdir rm sed sort"
PYTHON = """#!/bin/sh
packages="$CLONE/.venv/lib/python3/site-packages"
case "$*" in
-c*) ;;
"-m venv"*) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" && cp "$0" "$3/bin/pip" ;;
"-m pip list"*) printf '%s==1\\n' jax jax-cuda13-pjrt jax-cuda13-plugin numpy nvidia-cublas ;;
"-m pip uninstall"*) shift 5; echo "uninstall $*" >>"$CLONE/log"; rm -r "$packages/jax_cuda13_plugin" ;;
"-m pip install"*)
    echo "install ${6#"$CLONE"}" >>"$CLONE/log"
    case $6 in *cuda*) [ -z "$OFFLINE" ] || exit 1 ;; esac
    case $6 in *cuda12*) mkdir -p "$packages/jax_cuda12_plugin" ;; esac
    case $6 in *cuda13*) mkdir -p "$packages/jax_cuda13_plugin" ;; esac ;;
*) echo "$2 on ${JAX_PLATFORMS-any}" >>"$CLONE/log" ;;
esac
"""
NVIDIA_SMI = """#!/bin/sh
[ -n "$CARDS" ] || { echo "No devices were found"; exit 6; }
case "$1$CARDS" in *compute_cap4*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2 ;; esac
echo "$CARDS"
"""
H100, V100 = "580.65.06, 9.0", "580.65.06, 7.0"


class Machine:
    def __init__(self, folder):
        self.clone, self.system, self.tools = (folder / name for name in ("a clone", "system", "tools"))
        script = (ROOT / "run").read_text()
        assert script.count("\nsystem=/\n") == 1
        self.write(self.clone / "run", script.replace("\nsystem=/\n", f"\nsystem='{self.system}/'\n"))
        self.write(self.clone / "pyproject.toml", "")
        self.write(self.tools / "python3", PYTHON)
        self.write(self.tools / "nvidia-smi", NVIDIA_SMI)
        for tool in filter(shutil.which, TOOLS.split()):
            (self.tools / tool).symlink_to(shutil.which(tool))

    def write(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def plug_in(self, **attributes):
        for name, value in attributes.items():
            self.write(self.system / "sys/bus/pci/devices/0000:00:04.0" / name.strip("_"), f"{value}\n")

    def run(self, words="train", **variables):
        """What was installed and started. `said` and `status` have the rest."""
        self.write(self.clone / "log", "")
        variables |= {"PATH": str(self.tools), "CLONE": str(self.clone)}
        done = subprocess.run(
            ["./run", *words.split()], cwd=self.clone, env=variables, capture_output=True, text=True
        )
        assert not done.stdout
        self.said, self.status = done.stderr, done.returncode
        return (self.clone / "log").read_text().splitlines()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize(
    ("cards", "build"),
    [
        (H100, "cuda13"),
        ("590.44, 12.0", "cuda13"),
        ("580.65.06, 7.5", "cuda13"),
        ("575.57.08, 9.0", "cuda12"),
        ("525.60.13, 8.0", "cuda12"),
        ("580.65.06, [N/A]", "cuda12"),
        (V100, "cuda12-old"),
        (f"580.65.06, 12.0\n{V100}", "cuda12-old"),
        ("580.65.06, 5.0\n580.65.06, 8.6", "cuda13"),
    ],
)
def test_a_card_gets_the_build_that_it_and_its_driver_support_once(machine, cards, build):
    assert machine.run(CARDS=cards) == [f"install [plot,{build}]", "jaxstaghunt on cuda,cpu"]
    assert "JAX_PLATFORMS=cpu" in machine.said
    assert (machine.run(CARDS=cards), machine.said) == (["jaxstaghunt on cuda,cpu"], "")
    assert f"\n{build} = [" in (ROOT / "pyproject.toml").read_text()


@pytest.mark.parametrize(
    ("cards", "cause"),
    [("470.256.02", "version 470"), ("535.1, 5.0", "capability of 5.2"), ("", "does not answer")],
)
def test_a_card_that_cannot_be_used_is_remarked_on_each_time(machine, cards, cause):
    machine.plug_in(vendor="0x10de", class_="0x030200")
    assert machine.run(CARDS=cards) == ["install [plot]", "jaxstaghunt on cpu"]
    machine.run(CARDS=cards)
    assert machine.said.startswith("Using the CPU")
    assert cause in machine.said


def test_a_container_without_nvidia_smi_is_known_by_its_device_files(machine):
    (machine.tools / "nvidia-smi").unlink()
    assert machine.run() == ["install [plot]", "jaxstaghunt on any"]
    machine.write(machine.system / "dev/nvidiactl", "")
    version = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.65.06  Sun\nGCC version: 12.3.0\n"
    machine.write(machine.system / "proc/driver/nvidia/version", version)
    assert machine.run() == ["install [plot,cuda12]", "jaxstaghunt on cuda,cpu"]


def test_a_tpu_is_told_from_its_makers_other_devices(machine):
    machine.plug_in(vendor="0x1ae0", device="0x0042")  # A network card.
    assert machine.run() == ["install [plot]", "jaxstaghunt on any"]
    machine.plug_in(vendor="0x1ae0", device="0x0063")
    assert machine.run() == ["install [plot,tpu]", "jaxstaghunt on tpu,cpu"]


@pytest.mark.parametrize(
    ("variables", "platform"), [({"JAX_PLATFORMS": "cpu"}, "cpu"), ({"CUDA_VISIBLE_DEVICES": ""}, "any")]
)
def test_a_user_can_say_no(machine, variables, platform):
    assert machine.run(CARDS=H100, **variables) == ["install [plot]", f"jaxstaghunt on {platform}"]


def test_one_venv_follows_the_machines_that_it_is_used_on(machine):
    assert machine.run() == ["install [plot]", "jaxstaghunt on any"]
    assert machine.run(CARDS=H100) == ["install [plot,cuda13]", "jaxstaghunt on cuda,cpu"]
    assert machine.run() == ["jaxstaghunt on cpu"]
    assert machine.run(CARDS="550.54, 8.0")[:2] == [
        "uninstall jax-cuda13-pjrt jax-cuda13-plugin nvidia-cublas",
        "install [plot,cuda12]",
    ]
    assert machine.run(CARDS=H100) == ["jaxstaghunt on cuda,cpu"]


def test_a_login_node_can_install_for_nodes_without_a_network(machine):
    assert machine.run("--help", JAX_PLATFORMS="cuda")[0] == "install [plot,cuda12]"
    assert machine.run(CARDS=H100, OFFLINE="1") == ["jaxstaghunt on cuda,cpu"]


def test_an_install_that_fails_starts_nothing_and_is_tried_again(machine):
    assert (machine.run(CARDS=H100, OFFLINE="1"), machine.status) == (["install [plot,cuda13]"], 1)
    assert "Could not install cuda13" in machine.said
    assert machine.run(CARDS=H100, JAX_PLATFORMS="cpu") == ["install [plot]", "jaxstaghunt on cpu"]
    assert machine.run(CARDS=H100) == ["install [plot,cuda13]", "jaxstaghunt on cuda,cpu"]


def test_tests_and_benchmarks_of_the_cpu_stay_on_it(machine):
    assert machine.run("test", CARDS=H100) == ["install [test]", "pytest on cpu"]
    assert machine.run("benchmark learning", CARDS=H100) == ["install [plot]", "benchmarks.learning on cpu"]
    assert machine.run("benchmark accelerator", CARDS=H100)[1] == "benchmarks.accelerator on cuda,cpu"
    assert machine.run("study stakes", CARDS=H100) == ["studies.stakes on cuda,cpu"]
    assert machine.run("test", CARDS=H100, JAX_PLATFORMS="cuda") == ["pytest on cpu"]
    # An extra that holds JAX back must take the build back with it.
    assert machine.run("benchmark speed", CARDS=H100)[0] == "install [benchmark,cuda13]"


def test_the_manual_is_built_and_its_links_are_checked_by_docs_and_by_lint(machine):
    sources = ["CHANGELOG.md", "README.md", "docs/a.md", "examples/a.py", "notebooks/a.ipynb"]
    for name in [*sources, "runs/report.md", "build/manual/deleted.md"]:
        machine.write(machine.clone / name, "")
    assert machine.run("docs", CARDS=H100) == ["install [docs]", "zensical on any", "docs.links on any"]
    assert "build/site" in machine.said
    copy = machine.clone / "build/manual"
    assert sorted(path.relative_to(copy).as_posix() for path in copy.rglob("*.*")) == sources
    assert machine.run("docs serve") == ["zensical on any", "docs.links on any", "http.server on any"]
    assert (machine.run("docs srve"), machine.status) == ([], 2)
    for tool in ("ruff", "mypy"):
        machine.write(machine.clone / ".venv/bin" / tool, "#!/bin/sh\n")
    assert (machine.run("lint")[1:], machine.status) == (["zensical on any", "docs.links on any"], 0)
    for step in ("zensical", "docs.links"):
        machine.write(machine.clone / ".venv/bin/python", f'#!/bin/sh\n[ "$2" != {step} ]\n')
        machine.run("lint")
        assert machine.status == 1
