"""What a process has used. Linux only."""

from pathlib import Path


def peak_memory_mib() -> float:
    """Of this process. `getrusage` will not do, as a child starts with its parent's peak."""
    return _status_mib("self", "VmHWM")


def memory_mib(process: int) -> float:
    return _status_mib(str(process), "VmRSS")


def _status_mib(process: str, field: str) -> float:
    fields = dict(line.split(":", 1) for line in Path("/proc", process, "status").read_text().splitlines())
    return int(fields[field].split()[0]) / 1024
