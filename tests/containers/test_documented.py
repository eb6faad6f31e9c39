import re
import shlex
import subprocess


def test_the_documented_commands_run(compose, finish, project, repository):
    pages = [repository / "docs" / "containers.md", repository / "README.md"]
    blocks = re.findall(r"```sh\n(.*?)```", "".join(page.read_text() for page in pages), re.DOTALL)
    script = "".join(blocks).replace("\\\n", "")
    lines = re.findall(r"^docker (?:compose )?(?:run|down)\b.*", script, re.MULTILINE)
    for line in dict.fromkeys(lines):
        if line.startswith("docker compose"):
            finish(compose(*shlex.split(line, comments=True)[2:]))
        else:
            subprocess.run(line, shell=True, cwd=project, check=True)
    for made in ["narrow/report.html", "tracks.csv", "step/report.html", "batch/index.html"]:
        assert (project / "out" / made).is_file()
