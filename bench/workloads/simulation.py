"""The policies, on metadata alone."""

import subprocess

from bench.race import Settings, Workload


def simulated(_: Settings) -> None:
    subprocess.run(["cargo", "run", "--quiet", "--locked", "--release", "--example", "simulate"], check=True)


WORKLOADS = {"policies": Workload("six traces in the simulator", simulated)}
