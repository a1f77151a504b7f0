"""What ``keygen``, ``encaps`` and ``decaps`` share."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import KEMError
from ..host import Driver
from ..params import Params, by_name
from ..protocol import Op, Status
from .output import progress
from .port import add_port, open_port

NAMED_BY_KEY = "the parameter set, which only raw and hex keys need"


def add_options(
    parser: argparse.ArgumentParser, files: dict[str, str], formats: Sequence[str], params: str
) -> None:
    """``files`` and ``params`` are help texts. The first of the ``formats`` is the default."""
    for name, purpose in files.items():
        parser.add_argument(f"--{name}", type=Path, required=True, metavar="FILE", help=purpose)
    parser.add_argument("--params", metavar="SET", help=params)
    parser.add_argument(
        "--format",
        choices=formats,
        type=str.lower,
        default=formats[0],
        help="of what is written; by default %(default)s",
    )
    parser.add_argument("--force", action="store_true", help="replace files that exist")
    add_port(parser)


def given_params(args: argparse.Namespace) -> Params | None:
    return None if args.params is None else by_name(args.params)


@contextmanager
def about(path: Path) -> Iterator[None]:
    """What is found wrong in here, by a parser or by the core, is wrong with this file."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except KEMError as error:
        if error.status != Status.BAD_KEY:
            raise
        raise ValueError(f"{path}: {error}") from None


@contextmanager
def core(args: argparse.Namespace, params: Params, ops: set[Op]) -> Iterator[Driver]:
    """The simulated core or the board. A board that was given a private key is zeroized."""
    if args.port is None:
        from ..sim import SimulatedKEM

        with progress() as step:
            step("Simulating the core")
            yield SimulatedKEM(params)
        return

    with open_port(args) as kem:
        if params not in kem.params:
            built = ", ".join(each.name for each in kem.params)
            raise ValueError(f"the core at {args.port} was built for {built}, not for {params}")
        if missing := " and ".join(op.name for op in sorted(ops - kem.ops)):
            raise ValueError(f"the core at {args.port} was built without {missing}")
        loads_key = bool(ops & {Op.KEYGEN, Op.IMPORT_KEY})
        try:
            yield kem
        except BaseException:
            if loads_key:
                with suppress(OSError):  # the first error is the one to tell
                    kem.zeroize()
            raise
        if loads_key:
            kem.zeroize()
