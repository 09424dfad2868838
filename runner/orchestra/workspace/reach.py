"""Turns the `network` setting into a sandbox's policy."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from orchestra.environment.network import HostNetwork
from orchestra_sandbox.network.policy import NetworkPolicy

NetworkSetting = str | Sequence[str]
"""`none`, `setup`, `all`, or more hosts than those that setup used."""


@dataclass(frozen=True)
class Reach:
    setting: NetworkSetting
    allow_private: Collection[str]
    host: HostNetwork

    @property
    def offline(self) -> bool:
        return self.setting == "none"

    def open(self) -> NetworkPolicy:
        """For setup on the base commit."""
        private = {*self.host.private, *self.allow_private}
        return NetworkPolicy(all_public=True, private=private, served=self.host.served)

    def after_setup(self, used: Collection[str]) -> NetworkPolicy:
        if self.offline:
            return NetworkPolicy()
        if self.setting == "all":
            return self.open()
        hosts = {*used, *(() if isinstance(self.setting, str) else self.setting)}
        mirrors, served = self.host.limited_to(hosts)
        return NetworkPolicy(hosts=hosts, private={*mirrors, *self.allow_private}, served=served)
