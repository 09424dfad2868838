"""A warm start with a kept recipe, against one with the same setup and checks in the settings.

python -m benchmarks.kept_recipe IMAGE

The start lasts from the command to the model's second request, which follows the first command in the sandbox. The
two kinds of run take turns, after one of each has made its snapshot. The target is 1.1 times.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.git_processes import make_repository
from benchmarks.scripted_model import ORCHESTRA, ScriptedModel
from orchestra.core.home import OrchestraHome
from orchestra.workspace.snapshots import prune

ROUNDS = 9
PROGRAMS = Path(sys.executable).parent
FILES = {
    "calc.py": "def add(a, b):\n    return a + b\n",
    "test_calc.py": "import calc\n\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n",
    "requirements.txt": "pytest\n",
    ".gitignore": "__pycache__\n",
    **{f"notes/{number}.md": f"{number}\n" for number in range(500)},
}


def start_seconds(repository: Path, env: dict[str, str], flags: list[str]) -> float:
    command = [
        PROGRAMS / "orchestra-run",
        "--goal",
        "Work.",
        "--model",
        "openai/scripted",
        "--no-auto-review",
    ]
    with ScriptedModel(ORCHESTRA, steps=1) as model:
        started = time.perf_counter()
        env = env | {"OPENAI_API_KEY": "unused", "OPENAI_BASE_URL": model.url}
        subprocess.run([*command, *flags], cwd=repository, env=env, capture_output=True, check=True)
        return model.asked[1] - started


def measure(folder: Path, image: str) -> None:
    make_repository(repository := folder / "repo")
    for name, text in FILES.items():
        (repository / name).parent.mkdir(exist_ok=True)
        (repository / name).write_text(text)
    subprocess.run("git add . && git commit -q --no-gpg-sign -m Code", shell=True, cwd=repository, check=True)
    env = os.environ | {"ORCHESTRA_HOME": str(folder / "home")}
    command = [PROGRAMS / "orchestra", "setup", "--json", "--image", image]
    found = subprocess.run(command, cwd=repository, env=env, stdout=subprocess.PIPE, check=True)
    recipe, kept = json.loads(found.stdout)["recipe"], ["--image", image]
    given = [
        *kept,
        *(f"--setup={line}" for line in recipe["setup"]),
        *(f"--check={line}" for line in recipe["checks"]),
    ]
    pairs = [[start_seconds(repository, env, flags) for flags in (kept, given)] for _ in range(ROUNDS + 1)]
    with_recipe, with_settings = map(statistics.median, zip(*pairs[1:], strict=True))
    print(
        f"kept {with_recipe:.2f} s, set {with_settings:.2f} s: {with_recipe / with_settings:.2f}x (target 1.1x)"
    )


def main(image: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        try:
            measure(Path(name), image)
        finally:
            prune(OrchestraHome(Path(name, "home")), unused_days=0)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
