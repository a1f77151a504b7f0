"""``kyberhdl encaps``: a shared secret, and its ciphertext for the owner of a public key."""

import argparse

from ..host import keyfiles
from ..protocol import Op
from .files import NAMED_BY_KEY, about, add_options, core, given_params


def configure(parser: argparse.ArgumentParser) -> None:
    files = {
        "public": "the public key: PEM, DER, raw or hex",
        "ciphertext": "where to write the ciphertext",
        "secret": "where to write the shared secret",
    }
    add_options(parser, files, ("raw", "hex"), NAMED_BY_KEY)


def run(args: argparse.Namespace) -> int:
    params = given_params(args)
    with about(args.public):
        key = keyfiles.decode_public_key(keyfiles.read_file(args.public), params)
    keyfiles.check_outputs([args.ciphertext, args.secret], inputs=[args.public], force=args.force)

    with core(args, key.params, {Op.ENCAPS}) as kem, about(args.public):
        secret, c = kem.encaps(key.ek)

    files = {
        args.ciphertext: keyfiles.encode_bytes(c, args.format),
        args.secret: keyfiles.encode_bytes(secret, args.format),
    }
    keyfiles.write_files(files, private=[args.secret], force=args.force)
    return 0
