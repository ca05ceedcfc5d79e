"""The errors that the agent expects. Each message is a clause that an operator can act on."""


class AgentError(Exception):
    """An expected failure, which is worth reporting and trying again."""


class FormatError(AgentError):
    """A stored document cannot be read."""


class NewerFormat(FormatError):
    """A stored document is intact, but a later release wrote it."""


class PlatformError(AgentError):
    """A platform, a store or a name server gave no usable answer.

    No conclusion may be drawn from it, such as that a machine or a key does not exist.
    """


class Conflict(PlatformError):
    """A conditional write lost to another writer."""


class MissingKey(PlatformError):
    """An object is encrypted with a key that is not at hand. Nothing is wrong with the object."""


class EtcdError(AgentError):
    """etcd or one of its tools refused, failed or did not answer."""


class ProgramError(EtcdError, PlatformError):
    """A program failed or could not be run. It may be one of etcd's tools or of the system's."""


class Damaged(AgentError):
    """A snapshot was read in full and is not valid. Reading it again will not help."""
