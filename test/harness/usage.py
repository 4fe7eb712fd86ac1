"""What this process has used."""

from pathlib import Path


def peak_memory_mib() -> float:
    """Linux only. `getrusage` will not do, as a child starts with its parent's peak."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["VmHWM"].split()[0]) / 1024
