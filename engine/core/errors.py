"""The errors that are shown to the user as they stand."""

USE_EMULATOR = ": use --device emulator"  # ends the error when there is no GPU to run on


class UserError(Exception):
    """Bad input or set-up. The message is one line that names the cause and, where there is one, the fix."""


class MissingOption(UserError):
    """The input leaves something open, such as the GPU, that the user must give. `wanted` names it for a dialog."""

    def __init__(self, cause: str, wanted: str, options: str) -> None:
        super().__init__(f"{cause}: {options}")
        self.cause, self.wanted = cause, wanted
