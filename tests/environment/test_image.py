import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from docker import APIClient

from orchestra.core.environment import Environment
from orchestra.core.errors import RunFailed, UsageError
from orchestra.environment.build_context import DOCKERFILE_NAME, build_context
from orchestra.environment.detect import detect
from orchestra.environment.image import NoImage, prepare_image
from tests.environment.kit import Tree
from tests.support.docker import EVERYDAY_PROGRAMS, STAND_INS, base_image

# A package manager that installs by making an empty program, and records how it was called.
FAKE_MANAGER = """rm /usr/bin/apt-get /usr/bin/git; cat >/usr/bin/{0} <<'END'; chmod +x /usr/bin/{0}
#!/bin/sh
echo "$*" >>/calls
test -s "$SSL_CERT_FILE" && install /bin/true /usr/bin/git
END"""


def prepare(environment, files=()):
    progress = []
    return prepare_image(environment, Tree(files), progress.append), progress


def run(daemon, image, command):
    return (
        daemon.containers.run(image, ["sh", "-c", command], remove=True, network_mode="none").decode().strip()
    )


def test_a_complete_image_is_used_as_it_is_and_found_in_two_calls(daemon, monkeypatch):
    name = base_image()
    assert prepare(Environment(name)) == (daemon.images.get(name).id, [])
    calls, request = [], APIClient.request
    monkeypatch.setattr(APIClient, "request", lambda *a, **k: calls.append(a[2]) or request(*a, **k))
    prepare(Environment(name))
    assert len([url for url in calls if not url.endswith("/version")]) == 2


def test_the_own_image_is_built_once_on_the_chosen_base(daemon, make_image, monkeypatch, soak):
    script = soak(small=f"{STAND_INS}; rm /usr/local/bin/less", full="true")
    monkeypatch.setenv("ORCHESTRA_BASE_IMAGE", make_image(script, changes="ENV BASE=ours"))
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(prepare, [Environment()] * 3))
    [image] = {image for image, _ in results}
    assert sorted(bool(progress) for _, progress in results) == [False, False, True]
    assert run(daemon, image, f"which {EVERYDAY_PROGRAMS} >/dev/null && echo $BASE | less") == "ours"
    for name, is_used in (("orchestra-absent:1", False), (base_image(), True)):
        found, _ = prepare(detect(Tree({".devcontainer.json": json.dumps({"image": name})})))
        assert found == (daemon.images.get(name).id if is_used else image)


def test_apt_adds_what_is_missing_and_what_was_asked_for(daemon, make_image):
    name = make_image("dpkg --force-depends --remove git", changes="USER nobody")
    image, progress = prepare(Environment(name, packages=("hello",)))
    assert run(daemon, image, "git --version >/dev/null && hello") == "Hello, world!"
    assert progress[0] == f"Building a layer of packages on {name}" and len(progress) > 1


@pytest.mark.parametrize(("manager", "call"), [("apk", "add --no-cache"), ("dnf", "install -y")])
def test_a_trusted_image_gets_a_layer_from_its_own_package_manager(daemon, make_image, manager, call):
    name = make_image(FAKE_MANAGER.format(manager), name="stranger/image")
    with pytest.raises(UsageError, match="orchestra trust"):
        prepare(Environment(name, trusted=False))
    image, _ = prepare(Environment(name, packages=("jq",), trusted=True))
    first = run(daemon, image, "head -1 /calls")
    assert first.startswith(call) and first.endswith("jq git ca-certificates")


@pytest.mark.slow
def test_a_toolchain_on_a_retired_debian_moves_to_a_maintained_one(daemon, make_image, monkeypatch):
    monkeypatch.setenv("ORCHESTRA_BASE_IMAGE", make_image())
    old = (
        "rm /usr/bin/git; ln -sf /bin/false /usr/bin/apt-get; install /bin/true /usr/local/bin/npm; "
        "sed -i 's/^VERSION_ID=.*/VERSION_ID=10/' /usr/lib/os-release"
    )
    name = make_image(old, name="node", changes='ENV NODE_VERSION="16 lts"')
    image, _ = prepare(Environment(name, programs=("npm",), trusted=False))
    assert run(daemon, image, "npm && git --version >/dev/null && echo $NODE_VERSION") == "16 lts"
    unknown = name.replace("node", "orchestra-test-image")
    daemon.api.tag(name, *unknown.split(":"))
    with pytest.raises(RunFailed, match="Could not build"):
        prepare(Environment(unknown))


def test_an_image_that_cannot_be_completed_says_why(make_image):
    with pytest.raises(
        RunFailed, match=r"none of apt, apk and dnf, so it cannot be given: git[\s\S]*--image"
    ):
        prepare(Environment(make_image("rm /usr/bin/apt-get /usr/bin/git")))


def test_a_dockerfile_is_rebuilt_only_for_what_it_copies(daemon, make_image):
    recipe = f"FROM {make_image()}\nARG WORD\nCOPY greet /bin/\nRUN greet $WORD >/said\n"
    files = {"ci/Dockerfile": recipe, "greet": '#!/bin/sh\necho "hello $1"', "app.py": ""}
    with pytest.raises(UsageError, match="orchestra trust"):
        prepare(Environment("ci/Dockerfile", trusted=False), files)
    environment = Environment("ci/Dockerfile", build_args={"WORD": "there"})
    image, _ = prepare(environment, files)
    assert run(daemon, image, "cat /said") == "hello there"
    assert prepare(environment, files | {"app.py": "changed"}) == (image, [])
    with pytest.raises(RunFailed, match=r"Could not build ci/Dockerfile:[\s\S]*it broke"):
        prepare(environment, files | {"greet": "#!/bin/sh\necho it broke >&2; exit 1"})


def test_an_image_that_is_not_to_be_had(daemon, mirror, monkeypatch):
    name = f"{mirror.url.removeprefix('http://')}/absent:1"
    monkeypatch.setenv("ORCHESTRA_BASE_IMAGE", name)
    for environment in (Environment(), Environment(name)):
        with pytest.raises(NoImage, match=f"no image `{name}`.*--image NAME.*ORCHESTRA_BASE_IMAGE"):
            prepare(environment)


@pytest.mark.parametrize(
    ("instructions", "copied"),
    [
        ("RUN true", []),
        ("copy --chown=1 a.txt \\\r\n  # both\r\n  ./src /to/", ["a.txt", "src/b.py"]),
        ('COPY ["*.txt", "/to/"]\nCOPY --from=build src /to/', ["a.txt"]),
        ("ADD $SOURCE /to/", ["a.txt", "src/b.py", ".dockerignore"]),
    ],
)
def test_the_context_holds_what_is_copied(instructions, copied):
    names = ["app/a.txt", "app/src/b.py", "app/src/c.log", "outside.txt"]
    files = Tree({**dict.fromkeys(names, ""), "Dockerfile": instructions, "app/.dockerignore": "**/*.log"})
    assert list(build_context(files, "./Dockerfile", "app")) == [DOCKERFILE_NAME, *copied]
