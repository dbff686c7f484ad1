"""The one kind of error that is shown to the user as it stands."""


class UserError(Exception):
    """Bad input or set-up. The message is one line that names the cause and, where there is one, the fix."""
