"""Which contenders meet on which lake. Each module here has `WORKLOADS`, a dict of `Workload` by name."""

import importlib
import pkgutil

from bench.race import Workload


def all_workloads() -> dict[str, Workload]:
    workloads: dict[str, Workload] = {}
    for module in pkgutil.iter_modules(__path__):
        for name, workload in importlib.import_module(f"{__name__}.{module.name}").WORKLOADS.items():
            if name in workloads:
                raise SystemExit(f"two workloads are called {name}")
            workloads[name] = workload
    return workloads
