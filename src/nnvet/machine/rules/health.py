"""What on this machine would stop or slow a run."""

from collections.abc import Iterator, Mapping

from nnvet.analysis.wording import listed, size_text
from nnvet.model.findings import Check, Finding, Report, Severity, Status
from nnvet.model.machine import Framework, Machine

LEAST_FREE_BYTES = 2e9  # less has no room for a usual checkpoint and its draft


def judge_machine(machine: Machine, unknown_settings: Mapping[str, str]) -> Report:
    report = Report()

    def conclude(name: str, findings: Iterator[Finding], detail: str, checked: bool = True) -> None:
        found = list(findings)
        report.findings += found
        status = Status.PASSED if checked else Status.NOT_CHECKED
        codes = listed(dict.fromkeys(finding.code for finding in found))
        report.checks.append(Check(name, Status.FAILED if found else status, codes or detail))

    names = listed(one.name for one in machine.frameworks)
    conclude("frameworks", _broken(machine), names or "none is installed", bool(names))
    gpus = listed(gpu.name for gpu in machine.gpus)
    conclude("gpu", _gpu_faults(machine), gpus or "no NVIDIA GPU", bool(gpus))
    conclude("storage", _storage_faults(machine), f"{size_text(machine.free_bytes)} free")
    conclude("settings", _unknown(unknown_settings), "no unknown key in [tool.nnvet]")
    report.findings.sort(key=lambda finding: finding.severity is not Severity.ERROR)
    return report


def _unknown(settings: Mapping[str, str]) -> Iterator[Finding]:
    for key, advice in settings.items():
        message = f"tool.nnvet.{key} is not a setting, so it has no effect"
        yield Finding(
            "unknown-setting", Severity.WARNING, message, evidence={"key": key}, fix=advice
        )


def _broken(machine: Machine) -> Iterator[Finding]:
    for one in machine.frameworks:
        if one.error:
            yield Finding(
                "broken-framework",
                Severity.WARNING,
                f"{one.name} {one.version} is installed, but does not start: {one.error}",
                evidence={"framework": one.name},
                fix="set KERAS_BACKEND to a framework that is installed and starts"
                if one.name == "keras"
                else "install it again, in a fresh virtual environment",
            )


def _gpu_faults(machine: Machine) -> Iterator[Finding]:
    if "mismatch" in machine.driver_error.lower():
        yield Finding(
            "driver-mismatch",
            Severity.ERROR,
            "the NVIDIA driver that is running is not the one that is installed",
            notes=(machine.driver_error,),
            fix="restart the machine",
        )
    for one in machine.frameworks:
        if machine.gpus and not (one.devices or one.error or one.backend):
            yield _blind(one, machine)


def _blind(framework: Framework, machine: Machine) -> Finding:
    """Why `framework` sees no GPU. Within a major version, CUDA runs on an older driver."""
    name, driver = f"{framework.name} {framework.version}", machine.driver
    major = framework.cuda.partition(".")[0]
    evidence = {"framework": framework.name, "cuda": framework.cuda}
    if driver and major.isdecimal() and int(major) > driver.cuda[0]:
        return Finding(
            "driver-mismatch",
            Severity.ERROR,
            f"{name} was built for CUDA {framework.cuda}, but driver {driver.version} supports "
            f"only CUDA {driver.cuda[0]}.{driver.cuda[1]}",
            evidence=evidence,
            fix=f"install a build for CUDA {driver.cuda[0]}, or update the driver",
        )
    reason = "its CUDA libraries did not load" if framework.cuda else "it is a build for the CPU"
    return Finding(
        "gpu-not-seen",
        Severity.WARNING,
        f"{name} cannot use the {machine.gpus[0].name}: {reason}",
        evidence=evidence,
        fix=f"install the CUDA build of {framework.name}, with the libraries that it brings",
    )


def _storage_faults(machine: Machine) -> Iterator[Finding]:
    if machine.host.wipes_disk and not machine.host.storage:
        yield Finding(
            "no-persistent-storage",
            Severity.WARNING,
            f"{machine.host.name} wipes this disk when the session ends, and no storage is mounted",
            fix="mount Drive or /storage, or name a lasting folder in NNVET_STORAGE",
        )
    if machine.free_bytes < LEAST_FREE_BYTES:
        yield Finding(
            "disk-nearly-full",
            Severity.WARNING,
            f"only {size_text(machine.free_bytes)} are free for {machine.outputs}",
            evidence={"free_bytes": machine.free_bytes},
            fix="remove the largest files above, or keep fewer checkpoints",
        )
