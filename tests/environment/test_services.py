import asyncio
import subprocess
import sys

import pytest

from orchestra.core.environment import Environment, Service
from orchestra.core.errors import RunFailed, UsageError
from orchestra.environment.compose import propose_services
from orchestra.environment.services import require_backend, service, start_services
from orchestra_sandbox.owner import OWNER_LABEL, current_owner
from tests.environment.kit import Tree, equipped, resolve
from tests.support.docker import BASE_IMAGE
from tests.support.sandboxes import output, succeeds, until

SERVER = Service("files", BASE_IMAGE, command=("python3", "-m", "http.server", "8123"), port=8123)
FETCH = "python -c \"import socket; socket.create_connection(('127.0.0.1', 8123))\""
COMPOSE = """\
x-login: &login
  POSTGRES_USER: shop
services:
  web:
    build: .
    depends_on: {db: {condition: service_healthy}, search: {}}
  db:
    image: postgis/postgis:${PG_VERSION:-16-3.4}
    environment:
      <<: *login
      POSTGRES_PASSWORD: ${HOST_SECRET}
      FSYNC: no
    ports: !override ["15432:5432"]
  replica:
    image: postgres
  cache:
    image: redis:7
    command: redis-server --save ""
    environment: [A=1, HOST_SECRET]
  search:
    image: getmeili/meilisearch
    ports: [127.0.0.1:17700:7700]
  proxy:
    image: nginx
"""


def test_short_forms_come_with_working_defaults():
    assert service("Postgres:16") == Service(
        "postgres", "postgres:16", {"POSTGRES_PASSWORD": "postgres"}, port=5432
    )
    own = Service("db", "pgvector/pgvector:pg16", {"POSTGRES_USER": "a", "POSTGRES_PASSWORD": "p@ss/"})
    env = resolve(Tree(), services=[own, "redis"], env={"PGPORT": "1"}).env
    assert env["DATABASE_URL"] == "postgresql://a:p%40ss%2F@127.0.0.1:5432/a"
    assert (env["PGPORT"], env["REDIS_URL"]) == ("1", "redis://127.0.0.1:6379/0")


def test_services_that_cannot_work_are_refused_early():
    with pytest.raises(UsageError, match=r"both listen on port 6379[\s\S]*not an image's name"):
        resolve(Tree(), services=["redis", "valkey", "postgres 16"])
    require_backend([SERVER], "docker")
    with pytest.raises(UsageError, match=r"files.*bubblewrap.*--sandbox docker"):
        require_backend([SERVER], "bubblewrap")
    with pytest.raises(UsageError, match="--sandbox docker"):
        start_services([SERVER], None, print)


@pytest.mark.parametrize("text", [COMPOSE, "\ufeff" + COMPOSE.replace("\n", "\r\n")])
def test_a_compose_file_proposes_the_servers(text, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "from the host")
    login = {"POSTGRES_USER": "shop", "POSTGRES_PASSWORD": "postgres", "FSYNC": "no"}
    assert propose_services(Tree({"docker-compose.yml": text})) == [
        Service("db", "postgis/postgis:16-3.4", login, port=5432),
        Service("cache", "redis:7", {"A": "1"}, ("redis-server", "--save", ""), 6379),
        Service("search", "getmeili/meilisearch", port=7700),
    ]


def proposed(settings):
    text = f"services:\n  web: {{build: ., image: shop, depends_on: [x]}}\n  x: {{{settings}}}"
    return propose_services(Tree({"compose.yaml": text, "deploy/rules": ""}))


@pytest.mark.parametrize(
    ("settings", "image"),
    [
        ("image: postgres, secrets: [a], environment: [POSTGRES_PASSWORD_FILE=/run/secrets/a]", "postgres"),
        ("image: 'postgres:${V}-alpine', environment: {POSTGRES_DB: null}", "postgres"),
        ("image: 'postgres:${A:-${B:-16}}'", "postgres:16"),
        ("image: postgres, volumes: ['./deploy:/d'], command: -c hba_file=/d/rules", "postgres"),
        ("image: mysql, environment: [MYSQL_USER=root, MYSQL_RANDOM_ROOT_PASSWORD=1]", "mysql"),
        ("image: mongo, environment: [MONGO_INITDB_ROOT_USERNAME=a, MONGO_INITDB_ROOT_PASSWORD=$B]", "mongo"),
        ("image: mongo, command: --replSet rs0", "mongo"),
        ("image: redis, command: redis-server --requirepass $WORD", "redis"),
        ("image: redis, command: redis-server /etc/redis.conf", "redis"),
        ("image: redis, entrypoint: [sh, -c], command: [redis-server --save 1 1]", "redis"),
    ],
)
def test_a_well_known_server_is_proposed_without_what_would_stop_it(settings, image):
    assert proposed(settings) == [service(Service("x", image))]


@pytest.mark.parametrize(
    "settings",
    [
        "image: nginx, volumes: ['./deploy:/rules:ro']",
        "image: traefik, volumes: [{source: /run/daemon.sock, target: /run/daemon.sock}]",
        "image: kafka, depends_on: [web]",
        "image: kafka, environment: ['LISTENERS=PLAINTEXT://x:9092']",
        "image: keycloak, environment: [PASSWORD=$WORD]",
        "image: keycloak, env_file: .env",
        "image: shop, command: worker",
        "image: '${REGISTRY}/search'",
    ],
)
def test_an_image_that_could_not_start_alone_is_not_proposed(settings):
    assert proposed(settings) == []
    assert proposed("image: minio/minio, command: server /data, volumes: ['./data:/data']")


def test_a_proposed_servers_address_has_its_port_and_login():
    redis = proposed("image: redis, command: redis-server --port 6380 --requirepass word")
    maria = proposed("image: mariadb, environment: [MARIADB_ROOT_PASSWORD=word, MARIADB_DATABASE=shop]")
    assert resolve(Tree(), services=redis + maria).env == {
        "REDIS_URL": "redis://:word@127.0.0.1:6380/0",
        "DATABASE_URL": "mysql://root:word@127.0.0.1:3306/shop",
    }


def test_a_broken_compose_file_is_named_with_its_line():
    assert propose_services(Tree()) == propose_services(Tree({"compose.yaml": "- a list"})) == []
    with pytest.raises(UsageError, match=r"compose\.yaml:2: This is not valid YAML"):
        propose_services(Tree({"compose.yaml": "services:\n\tdb: {}"}))


async def test_a_sidecar_is_on_one_sandboxs_loopback_and_contained(daemon):
    async with equipped("docker", Environment()) as sandbox:
        assert not await succeeds(sandbox, FETCH)
        sidecars = await asyncio.to_thread(start_services, [SERVER], sandbox.container_id, print)
        assert await succeeds(sandbox, FETCH)
        sidecar = daemon.containers.get(sidecars.container_ids[0])
        assert sidecar.labels[OWNER_LABEL] == current_owner()
        status = sidecar.exec_run("cat /proc/self/status /proc/net/route").output.decode()
        assert "CapBnd:\t00000000000000cb" in status and "NoNewPrivs:\t1" in status and "eth0" not in status
        await asyncio.to_thread(sidecars.close)
        assert not await succeeds(sandbox, FETCH)
        assert await output(sandbox, "echo alive") == "alive"


async def test_a_sidecar_that_ends_is_reported_with_its_log(daemon):
    broken = Service("db", BASE_IMAGE, command=("sh", "-c", "echo no password; exit 1"), port=5432)
    async with equipped("docker", Environment()) as sandbox:
        with pytest.raises(RunFailed, match=r"db ended before it listened on port 5432[\s\S]*no password"):
            await asyncio.to_thread(start_services, [SERVER, broken], sandbox.container_id, print)
        assert not await succeeds(sandbox, FETCH)


RUNNER = f"""
import asyncio
from orchestra.core.environment import Service
from orchestra.environment.services import start_services
from orchestra_sandbox.launch import launch
from orchestra_sandbox.spec import SandboxSpec

async def main():
    sandbox = await launch("docker", SandboxSpec(image={BASE_IMAGE!r}))
    sidecars = await asyncio.to_thread(start_services, [{SERVER!r}], sandbox.container_id, len)
    print(*sidecars.container_ids, flush=True)
    await asyncio.sleep(600)

asyncio.run(main())
"""


async def test_a_sidecar_goes_with_a_killed_runner(daemon):
    with subprocess.Popen([sys.executable, "-c", RUNNER], stdout=subprocess.PIPE, text=True) as runner:
        try:
            mine = {"id": runner.stdout.readline().strip() or "none"}
            assert len(daemon.api.containers(filters=mine)) == 1
        finally:
            runner.kill()
    await until(lambda: not daemon.api.containers(all=True, filters=mine))
