"""The options that choose a design of the catalogue and change it."""

import argparse
import re
from collections.abc import Sequence
from typing import Any

from ..errors import check_option
from ..flow.catalogue import DESIGNS, Design
from ..kem import PROFILES
from ..params import by_name
from .output import print_json, print_table

_WORDS = {"true": True, "false": False, "none": None}


def add_settings(parser: argparse.ArgumentParser) -> None:
    """Add ``--params``, ``--profile`` and ``--set``."""
    parser.add_argument(
        "--params",
        action="append",
        default=[],
        metavar="SET",
        help="a parameter set, such as ML-KEM-768 or Kyber512; may be repeated",
    )
    parser.add_argument("--profile", choices=PROFILES, help="the core's datapath")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any other option of the design, such as width=32 or ops=keygen,decaps",
    )


def add_core(parser: argparse.ArgumentParser) -> None:
    """Add what ``core_options`` reads: the settings, and ``--design`` for a core's name."""
    add_settings(parser)
    parser.add_argument(
        "--design",
        choices=[f"kem-{profile}" for profile in PROFILES],
        help="start from the options of this design of the catalogue",
    )


def add_list(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--list", action="store_true", help="show the designs and their options")


def settings(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments that the options of ``add_settings`` ask for."""
    given = [parse_setting(text) for text in args.set]
    if args.params:
        given.append(parse_setting(f"params={','.join(args.params)}"))
    if args.profile:
        given.append(("profile", args.profile))
    chosen: dict[str, Any] = {}
    for name, value in given:
        if chosen.setdefault(name, value) != value:
            raise ValueError(f"{name} is given twice, with different values")
    return chosen


def parse_setting(text: str) -> tuple[str, Any]:
    """``NAME=VALUE``, where a value is a number, a word, or several of them with commas."""
    name, _, value = (part.strip() for part in text.partition("="))
    items = [item.strip() for item in value.split(",")]
    if not name or not all(items):
        raise ValueError(f"an option must be given as NAME=VALUE or NAME=A,B, not {text!r}")
    name = name.replace("-", "_")
    values: Any = tuple(dict.fromkeys(map(by_name if name == "params" else _value, items)))
    return name, values if len(values) > 1 else values[0]


def find_design(name: str) -> Design:
    if name.lower() not in DESIGNS:
        raise ValueError(f"there is no design {name!r}; the designs are: {', '.join(DESIGNS)}")
    return DESIGNS[name.lower()]


def choose_design(name: str | None, args: argparse.Namespace) -> Design:
    """The design of that name with its settings. By default it is the core of ``--profile``."""
    chosen = settings(args)
    if name is None:
        check_option("profile", profile := chosen.get("profile", "fast"), PROFILES)
        name = f"kem-{profile}"
    return configured(find_design(name), chosen)


def configured(design: Design, chosen: dict[str, Any]) -> Design:
    """``design`` with the ``chosen`` options, which its component has checked."""
    changed = design.with_options(**chosen)
    if "ops" in chosen:
        changed = changed.with_options(ops=_ops(chosen["ops"], type(min(design.options["ops"]))))
    changed.create()
    if changed.options.get("profile") != design.options.get("profile"):
        raise ValueError(f"{design.name} cannot have the profile {chosen['profile']}")
    return changed


def core_options(args: argparse.Namespace, **defaults: Any) -> dict[str, Any]:
    """The arguments of ``SimulatedKEM``: the settings, over ``defaults``, over ``--design``.

    Unless the settings say otherwise, the core has every op.
    """
    design = choose_design(args.design, args)
    chosen = {name: design.options[name] for name in settings(args)}
    return {**(design.chosen if args.design else {}), "ops": None, **defaults, **chosen}


def list_designs(designs: Sequence[Design], as_json: bool) -> int:
    if as_json:
        print_json({d.name: {"summary": d.summary, "options": d.shown()} for d in designs})
    else:
        rows = [(d.name, d.summary, spell_options(d)) for d in designs]
        print_table(("design", "what it is", "options"), rows, text=3)
    return 0


def spell_options(design: Design) -> str:
    """The options as ``--set`` takes them."""

    def spell(value: Any) -> str:
        if isinstance(value, list):
            return ",".join(map(spell, value))
        return str(value).lower() if isinstance(value, bool | None) else str(value)

    return " ".join(f"{name}={spell(value)}" for name, value in design.shown().items())


def _value(text: str) -> Any:
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        return int(text)
    return _WORDS.get(text.lower(), text.lower())


def _ops(given: Any, kind: Any) -> frozenset[Any]:
    """The members of the enumeration ``kind`` that one name or several stand for."""
    groups = {op.name.lower(): [op] for op in kind} | {"all": list(kind)}
    names = [str(name).replace("-", "_") for name in (given if type(given) is tuple else [given])]
    for name in names:
        check_option("an op", name, groups)
    return frozenset(op for name in names for op in groups[name])
