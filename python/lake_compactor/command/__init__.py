"""The command `lake-compactor`, for cron, containers and schedulers."""

from lake_compactor.command.run import main

__all__ = ["main"]
