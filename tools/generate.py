"""Rewrite the files that are made from the settings models: ``python -m tools.generate``.

They are the files that make the repository's root a MoveApps app, and every block from
``<!-- settings: APP -->`` to ``<!-- end -->`` in the README and the docs.
"""

import json
import re
from pathlib import Path

from fieldsteps.runners.apps import APPS
from fieldsteps.runners.appspec import settings_table
from fieldsteps.runners.bundle import own_files

ROOT = Path(__file__).parent.parent
STEP_PAGE = "docs/moveapps-avian.md"
_BLOCK = re.compile(r"^(<!-- settings: (\w+) -->\n).*?^(<!-- end -->)$", re.DOTALL | re.MULTILINE)


def generated(root: Path = ROOT) -> dict[Path, str]:
    """What each such file should hold. The people and the link that were filled in are kept."""
    people = json.loads(_text(root / "appspec.json") or "{}").get("people", [])
    link = re.search(r"^GitHub repository: (\S+/\S+)$", _text(root / STEP_PAGE), re.MULTILINE)
    bundle = own_files(APPS["avian"], people, link and link[1])
    files = {
        root / name: bundle[name] for name in ["app/app.py", "appspec.json", "environment.yml"]
    }
    files[root / STEP_PAGE] = bundle["README.md"]
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        if _BLOCK.search(text := _text(page)):
            files[page] = _BLOCK.sub(_filled, text)
    return files


def stale(root: Path = ROOT) -> dict[Path, str]:
    return {path: text for path, text in generated(root).items() if text != _text(path)}


def _filled(block: re.Match[str]) -> str:
    return f"{block[1]}\n{settings_table(APPS[block[2]].settings.model_fields)}\n\n{block[3]}"


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8") if path.exists() else ""


if __name__ == "__main__":
    for path, text in stale().items():
        path.write_text(text, encoding="utf-8", newline="\n")
        print(f"Rewrote {path.relative_to(ROOT)}")
