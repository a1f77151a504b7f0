"""``kyberhdl decaps``: the shared secret in a ciphertext."""

import argparse

from ..host import keyfiles
from ..protocol import Op
from .files import NAMED_BY_KEY, about, add_options, core, given_params


def configure(parser: argparse.ArgumentParser) -> None:
    files = {
        "private": "the private key: PEM, DER, raw or hex",
        "ciphertext": "the ciphertext: raw or hex",
        "secret": "where to write the shared secret",
    }
    add_options(parser, files, ("raw", "hex"), NAMED_BY_KEY)


def run(args: argparse.Namespace) -> int:
    params = given_params(args)
    with about(args.private):
        key = keyfiles.decode_private_key(keyfiles.read_file(args.private), params)
    with about(args.ciphertext):
        c = keyfiles.decode_ciphertext(keyfiles.read_file(args.ciphertext), key.params)
    keyfiles.check_outputs([args.secret], inputs=[args.private, args.ciphertext], force=args.force)

    ops = {Op.DECAPS} | {
        op for op, part in ((Op.KEYGEN, key.seed), (Op.IMPORT_KEY, key.dk)) if part
    }
    with core(args, key.params, ops) as kem:
        with about(args.private):
            keyfiles.load_private_key(kem, key)
        secret = kem.decaps(c)

    files = {args.secret: keyfiles.encode_bytes(secret, args.format)}
    keyfiles.write_files(files, private=[args.secret], force=args.force)
    return 0
