# SPDX-License-Identifier: BSD-3-Clause
"""The failures that timekits reports as a message, without a traceback."""


class Failure(Exception):
    """The message says what is wrong, and what to do about it."""


class Unreachable(Failure):
    """A target or another destination cannot be reached just now. That may pass."""


class Refusal(Failure):
    """The target answered a call with an error. The code is a negative errno."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code
