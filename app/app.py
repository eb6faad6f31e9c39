"""Avian Clustering as a MoveApps step."""

import sys
from pathlib import Path
from typing import Any

import pluggy

# MoveApps does not install the package. A relative import would give it a second name,
# app.fieldsteps, and numba's cache cannot serve both.
sys.path.insert(0, str(Path(__file__).parent))

hook_impl = pluggy.HookimplMarker("co-pilot-python")  # as in the SDK's moveapps_spec


class App:
    def __init__(self, moveapps_io: Any) -> None:
        self.moveapps_io = moveapps_io

    @hook_impl
    def execute(self, data: Any, config: dict[str, Any]) -> Any:
        # Imported here, so that a failure reaches the platform's error file.
        from fieldsteps.runners.moveapps import run_step

        return run_step("avian", data, config, self.moveapps_io)
