"""The error that users are meant to read."""


class InputError(ValueError):
    """A file or setting is at fault. The message names it, the cause and the remedy."""
