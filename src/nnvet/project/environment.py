"""The report of `nnvet env`."""

import os
import platform
import sys
from dataclasses import asdict

import psutil

from nnvet.analysis.wording import duration_text, size_text
from nnvet.config import Config, load_config
from nnvet.machine import disk, gpu
from nnvet.machine.host import find_host
from nnvet.machine.rules.health import judge_machine
from nnvet.model.figures import Table, Text
from nnvet.model.findings import Report
from nnvet.model.machine import Framework, Gpu, Machine
from nnvet.project.frameworks import installed_frameworks
from nnvet.project.paths import outputs_folder
from nnvet.project.setup import set_variables

_LARGEST = 5  # a few files hold most of a project's size


def describe_environment() -> Report:
    config = load_config()
    set_variables(config)
    outputs = outputs_folder(config)
    machine = Machine(
        host=find_host(config),
        frameworks=installed_frameworks(),
        gpus=gpu.read_gpus(),
        driver=gpu.read_driver(),
        driver_error=gpu.driver_error(),
        outputs=outputs,
        free_bytes=disk.free_bytes(outputs),
    )
    largest = disk.largest_files(config.root, _LARGEST)
    sizes = [(size_text(size), str(file.relative_to(config.root))) for size, file in largest]
    tables = [
        Table("Frameworks", ["name", "version", "computes on"], [*map(_row, machine.frameworks)]),
        Table("Largest files", ["size", "file"], sizes),
    ]
    report = judge_machine(machine, config.unknown())
    report.title = "nnvet env"
    report.figures = [_facts(machine, config), *(table for table in tables if table.rows)]
    report.extras = {
        **asdict(machine),
        "largest_files": [{"file": file, "bytes": size} for size, file in largest],
    }
    return report


def _row(framework: Framework) -> tuple[str, str, str]:
    place = f"back end {framework.backend}" if framework.backend else ", ".join(framework.devices)
    built = f" (built for CUDA {framework.cuda})" if framework.cuda else ""
    return (
        framework.name,
        framework.version,
        "nothing" if framework.error else (place or "CPU") + built,
    )


def _facts(machine: Machine, config: Config) -> Text:
    host, driver, limit = machine.host, machine.driver, machine.host.time_limit_s
    memory = size_text(psutil.virtual_memory().total)
    facts = {
        "host": f"{host.name} ({platform.system()} {platform.machine()})",
        "time limit": "none known" if limit is None else duration_text(limit),
        "storage": host.storage or "no persistent storage found; the local disk is used",
        "project": config.root,
        "outputs": f"{machine.outputs} ({size_text(machine.free_bytes)} of disk free)",
        "Python": f"{platform.python_version()} ({sys.executable})",
        "CPU": f"{os.cpu_count()} cores, {memory} of memory",
        "GPU": "; ".join(map(_gpu_text, machine.gpus)) or "no NVIDIA GPU",
        "driver": driver and f"{driver.version}, for CUDA up to {driver.cuda[0]}.{driver.cuda[1]}",
    }
    return Text("Machine", [f"  {name:<11} {fact}" for name, fact in facts.items() if fact])


def _gpu_text(one: Gpu) -> str:
    if one.used_bytes is None or one.total_bytes is None:
        return one.name
    return f"{one.name} ({size_text(one.used_bytes)} of {size_text(one.total_bytes)} in use)"
