"""The errors that a sandbox raises. A command that fails gives a result instead."""


class SandboxError(Exception):
    """The base of all sandbox errors. Its text gives the cause and, where there is one, the remedy."""


class SandboxUnavailable(SandboxError):
    """The sandbox could not be started."""


class ImageMissing(SandboxUnavailable):
    """The daemon does not have the image. Launching never pulls one."""


class SandboxDied(SandboxError):
    """The sandbox ended, stopped answering or broke the protocol. It is of no further use."""


class OperationFailed(SandboxError):
    """One call failed, and the sandbox lives on. The text may come from the guest."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code
        """The name of an errno, such as ENOENT, EISDIR or EFBIG (over a limit), or the operation's own."""
