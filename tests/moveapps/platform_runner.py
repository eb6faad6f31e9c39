"""A stand-in for the platform's runner, written from its documented contract.

Run in a bundle's root. It imports nothing of fieldsteps, and is steered by the SDK's variables.
"""

import json
import logging
import os
import sys
from pathlib import Path

import pandas as pd
import pluggy


class Hooks:
    @pluggy.HookspecMarker("co-pilot-python")
    def execute(self, data, config): ...


class MoveAppsIo:
    def create_artifacts_file(self, name):
        return str(Path(os.environ["APP_ARTIFACTS_DIR"], name))

    def get_auxiliary_file_path(self, setting_id):
        folder = Path(os.environ["USER_APP_FILE_HOME_DIR"], "uploaded-app-files", setting_id)
        files = list(folder.glob("*"))
        return str(files[0]) if len(files) == 1 else None


def main():
    logging.basicConfig(level=logging.INFO)
    sys.path.insert(0, str(Path.cwd()))
    from app.app import App

    plugins = pluggy.PluginManager("co-pilot-python")
    plugins.add_hookspecs(Hooks)
    plugins.register(App(moveapps_io=MoveAppsIo()))
    try:
        data = pd.read_pickle(os.environ["SOURCE_FILE"])
        config = json.loads(os.environ.get("CONFIGURATION", "{}"))
        pd.to_pickle(plugins.hook.execute(data=data, config=config)[0], os.environ["OUTPUT_FILE"])
    except Exception as error:
        Path(os.environ["ERROR_FILE"]).write_text(str(error))
        raise


if __name__ == "__main__":
    main()
