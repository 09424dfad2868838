"""The user's registry logins. A credential helper that is missing or fails has none, as for `docker`."""

import shutil
from typing import Any

from docker import APIClient
from docker.auth import AuthConfig
from docker.credentials import CredentialsNotFound, Store, StoreError


class _Helper:
    def __init__(self, name: str, failed: set[str]) -> None:
        self._program, self._failed = f"docker-credential-{name}", failed
        self._store: Any = Store(name) if shutil.which(self._program) else None

    def get(self, server: str) -> Any:
        if found := self._ask("get", server):
            return found
        raise CredentialsNotFound(server)

    def list(self) -> Any:
        return self._ask("list") or {}

    def _ask(self, action: str, *arguments: str) -> Any:
        try:
            if self._store:
                return getattr(self._store, action)(*arguments)
        except CredentialsNotFound:
            return None
        except (StoreError, ValueError, KeyError, TypeError):
            pass
        self._failed.add(self._program)
        return None


class _Logins(AuthConfig):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self.failed: set[str] = set()

    def _get_store_instance(self, name: str) -> _Helper:
        return _Helper(name, self.failed)


def tolerate_helpers(api: APIClient) -> None:
    """Make the client carry on when a credential helper is missing or fails.

    The SDK asks every helper before any build, gives up if one fails, and has no option for that.
    """
    client: Any = api
    client._auth_configs = _Logins(client._auth_configs)


def failed_helpers(api: APIClient) -> list[str]:
    client: Any = api
    return sorted(client._auth_configs.failed) if isinstance(client._auth_configs, _Logins) else []
