"""A code-signing key in BOINC's formats, made with an independent RSA library."""

import hashlib
import textwrap

from cryptography.hazmat.primitives.asymmetric import rsa


def _hex_block(content):
    return "\n".join([*textwrap.wrap(content.hex(), 64), ".\n"])


class SigningKey:
    def __init__(self):
        self._numbers = rsa.generate_private_key(65537, 1024).private_numbers()

    @property
    def public_text(self):
        public = self._numbers.public_numbers
        return "1024\n" + _hex_block(public.n.to_bytes(128) + public.e.to_bytes(128))

    def sign(self, content):
        digest = hashlib.md5(content).hexdigest().encode()
        padded = int.from_bytes(b"\x00\x01" + (b"\x00" + digest).rjust(126, b"\xff"))
        return _hex_block(
            pow(padded, self._numbers.d, self._numbers.public_numbers.n).to_bytes(128)
        )
