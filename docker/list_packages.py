"""Write what each image installs, from pyproject.toml."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for name, packages in {
    "apps": project["dependencies"] + extras["moveapps"],
    "batch": extras["batch"],
    "somoclu": extras["somoclu"],
}.items():
    Path(f"{name}.txt").write_text("\n".join(packages) + "\n")
