"""Turns the `network` setting into a sandbox's policy."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from orchestra.environment.network import HostNetwork
from orchestra_sandbox.network.policy import NetworkPolicy

NetworkSetting = str | Sequence[str]
"""`none`, `setup`, `all`, or more hosts than those that setup used."""


@dataclass(frozen=True)
class NetworkAccess:
    """The settings from which a sandbox's network policies are made."""

    setting: NetworkSetting
    allow_private: Collection[str]
    host: HostNetwork
    indexes: Collection[str] = ()
    """The project's package indexes, which a setup with nothing to install never used."""

    @property
    def offline(self) -> bool:
        return self.setting == "none"

    def open(self) -> NetworkPolicy:
        """Return the policy for setup on the base commit, which allows every public host."""
        private = {*self.host.private, *self.allow_private}
        return NetworkPolicy(all_public=True, private=private, served=self.host.served)

    def after_setup(self, used: Collection[str]) -> NetworkPolicy:
        """Return the policy for agents and checks, given the hosts that setup used."""
        if self.offline:
            return NetworkPolicy()
        if self.setting == "all":
            return self.open()
        listed = () if isinstance(self.setting, str) else self.setting
        hosts = {*used, *self.host.index_hosts(self.indexes), *listed}
        mirrors, served = self.host.limited_to(hosts)
        return NetworkPolicy(hosts=hosts, private={*mirrors, *self.allow_private}, served=served)
