"""Projects in memory, and sandboxes that are equipped as a run's are."""

from contextlib import asynccontextmanager

from orchestra.environment.detect import detect
from orchestra.environment.network import host_network
from orchestra.environment.package_managers import equip
from orchestra.environment.settings import EnvironmentSettings
from orchestra_sandbox.network.policy import NetworkPolicy
from tests.support.sandboxes import start


class Tree:
    def __init__(self, files=()):
        self.files = {
            path: text.encode() if isinstance(text, str) else text for path, text in dict(files).items()
        }

    def paths(self):
        return list(self.files)

    def read(self, path):
        return self.files.get(path)


def resolve(files, **settings):
    """The detected environment, with these settings in it."""
    return EnvironmentSettings(**settings).applied_to(detect(files), files)


@asynccontextmanager
async def equipped(kind, environment, files=(), *, public=False, **settings):
    """Unless `public`, it reaches nothing but the mirrors that the host serves."""
    host = host_network()
    policy = NetworkPolicy(all_public=public, private=host.private if public else (), served=host.served)
    async with await start(kind, network=policy, **settings) as sandbox:
        await equip(sandbox, environment, host, reaches_more=True)
        for path, content in Tree(files).files.items():
            await sandbox.write(path, content)
        yield sandbox
