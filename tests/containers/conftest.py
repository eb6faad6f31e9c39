"""Real images on a real engine, run through the repository's compose file."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

IMAGES = {"avian": "avian", "calibrate": "calibrate", "divides": "divides", "worker": "scheduler"}


def pytest_ignore_collect(config):
    """These build images, so they run only when this folder is named."""
    named = [Path(argument.split("::")[0]).resolve() for argument in config.args]
    return not any(path.is_relative_to(Path(__file__).parent) for path in named) or None


def works(command):
    return subprocess.run(command, shell=True, capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def project(repository):
    """A user's copy of the samples. When the tests run as root, it belongs to someone else."""
    with tempfile.TemporaryDirectory() as name:
        for folder in ["data", "settings"]:
            shutil.copytree(repository / folder, Path(name, folder))
        shutil.copy(repository / "docker-compose.yml", name)
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", "4321:4322", name], check=True)
        yield Path(name)


@pytest.fixture(scope="session")
def docker_compose_command():
    if not works("docker info"):
        pytest.skip("needs a Docker engine")
    usual = "docker compose" if works("docker compose version") else "docker-compose"
    return os.environ.get("FIELDSTEPS_COMPOSE", usual)


@pytest.fixture(scope="session")
def docker_compose_file(project):
    return str(project / "docker-compose.yml")


@pytest.fixture(scope="session")
def docker_setup(docker_compose_command, repository):
    """Build from the repository. No service starts until a test asks for it."""
    base = os.environ.get("FIELDSTEPS_BASE")
    build = [*shlex.split(docker_compose_command), "build"]
    for service in IMAGES.values():
        chosen = ["--build-arg", f"BASE={base}"] if base else []
        subprocess.run([*build, *chosen, service], cwd=repository, check=True)
    return []


@pytest.fixture
def compose(docker_services, docker_compose_command, docker_compose_project_name, project):
    """Start a compose command in the user's copy, which has no out/ yet."""

    def start(*arguments):
        command = [*shlex.split(docker_compose_command), "-p", docker_compose_project_name]
        return subprocess.Popen(
            [*command, *arguments],
            cwd=project,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    yield start
    start("down", "--timeout", "1").communicate()
    shutil.rmtree(project / "out", ignore_errors=True)


@pytest.fixture
def finish():
    """Wait for a command, check its exit status and return what it printed."""

    def wait(process, fails=False):
        try:
            printed, _ = process.communicate(timeout=300)
        finally:
            process.kill()
        assert (process.returncode != 0) == fails, printed
        return printed

    return wait
