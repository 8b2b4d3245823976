# SPDX-License-Identifier: BSD-3-Clause
"""Encrypts and decrypts with the program age."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ..errors import Failure
from .storage import Damage

_MOST_KEY_BYTES = 1 << 20
_PUBLIC_KEYS = ("age1", "ssh-ed25519 ", "ssh-rsa ")


def checked_recipients(given: Sequence[str]) -> list[str]:
    """Returns the public keys in the form in which an archive names them."""
    # What is refused is not shown, since it may be a private key.
    if not all(text.startswith(_PUBLIC_KEYS) for text in given):
        raise Failure(
            "--recipient takes a public key, which begins with age1, ssh-ed25519 or ssh-rsa. "
            "age-keygen -y KEY_FILE prints it"
        )
    recipients = sorted({" ".join(text.split()[:2]) for text in given})
    encrypt(b"", recipients)
    return recipients


def encrypt(content: bytes, recipients: Sequence[str]) -> bytes:
    if not recipients:
        return content
    done = _age(["--encrypt", *(f"--recipient={key}" for key in recipients)], content)
    if done.returncode != 0:
        raise Failure(f"age cannot encrypt: {_complaint(done)}")
    return done.stdout


class Keys:
    """The user's private keys. Each file is read once, so that it may be a pipe."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._descriptors = [_in_memory(path) for path in paths]

    def __bool__(self) -> bool:
        return bool(self._descriptors)

    def decrypt(self, name: str, content: bytes, recipients: Sequence[str]) -> bytes:
        if not recipients:
            return content
        needed = f"It needs the private key of {' or '.join(recipients)}"
        if not self:
            raise Failure(f"{name} is encrypted. {needed}: give that with --identity FILE")
        options = [f"--identity=/proc/self/fd/{number}" for number in self._descriptors]
        done = _age(["--decrypt", *options], content, self._descriptors)
        if done.returncode == 0:
            return done.stdout
        if b"no identity matched" in done.stderr:
            raise Failure(f"the key that --identity names does not open {name}. {needed}")
        if b"/proc/self/fd/" in done.stderr:
            # age's own message may quote the file.
            raise Failure(f"age finds no private key in the file that --identity names. {needed}")
        raise Damage(f"{name} cannot be decrypted: {_complaint(done)}")


def _in_memory(path: str) -> int:
    with Path(path).open("rb") as file:
        key = file.read(_MOST_KEY_BYTES)
    if key.startswith((b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED")):
        raise Failure(
            f"{path} has a passphrase, which age would ask for at every object. "
            f"Give --identity <(age --decrypt {path})"
        )
    descriptor = os.memfd_create("identity")
    os.write(descriptor, key)
    return descriptor


def _age(
    options: Sequence[str], content: bytes, descriptors: Sequence[int] = ()
) -> subprocess.CompletedProcess[bytes]:
    try:
        # In a session of its own, Ctrl-C does not kill it, which would look like damage.
        return subprocess.run(
            ["age", *options],
            input=content,
            capture_output=True,
            pass_fds=descriptors,
            start_new_session=True,
            check=False,
        )
    except FileNotFoundError:
        raise Failure(
            "an encrypted archive needs the program age. Install the package age"
        ) from None


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    line = done.stderr.decode(errors="replace").partition("\n")[0]
    return line.removeprefix("age: ").removeprefix("error: ") or f"it ended with {done.returncode}"
