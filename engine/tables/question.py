"""The refusal to guess."""

from engine.errors import UserError


class Question(UserError):
    """Only the user can supply `wanted`. The message names the command's options; a window has fields of its own."""

    def __init__(self, cause: str, wanted: str, options: str) -> None:
        super().__init__(f"{cause}: {options}")
        self.cause, self.wanted = cause, wanted
