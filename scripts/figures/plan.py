"""What is measured: for each design, its parts, and the command for each."""

from kyberhdl._kem import profiles
from kyberhdl.flow.catalogue import DESIGNS

# In the order of the tables. A core is a row even before it has a figure.
CORES = ["kem-turbo", "kem-fast", "kem-compact", "kem-masked", "kem-tiny"]
BLOCKS = [name for name in DESIGNS if not name.startswith("kem-")]

# Other builds of a design, whose area is worth a row.
VARIANTS = {
    "kem-fast": {
        "xc7-encaps": "--set ops=encaps",
        "xc7-decaps": "--set ops=keygen,decaps",
        "xc7-luts": "--params Kyber768 --set multiplier=lut --set memory=lut",
    },
    "kem-pool": {"xc7": ""},
    "kem-pipeline": {"xc7": ""},
}
# The part `board` gives a core's clock in the tables of times.
BUILDS = {
    "kem-turbo": {
        "board": "--board ulx3s",
        "board-ecpix5": "--board ecpix5",
        "board-arty": "--board arty_a7",
    },
    "kem-fast": {
        "board": "--board ulx3s",
        "board-small": "--board ulx3s --variant 45F",
        "board-ecpix5": "--board ecpix5",
        "board-arty": "--board arty_a7 --variant 35T",
    },
    "kem-compact": {"board": "--board ulx3s", "board-small": "--board ulx3s --variant 25F"},
    "kem-masked": {"board": "--board ulx3s"},
    "kem-tiny": {"board": "--board icebreaker", "board-gowin": "--board tang_nano_9k"},
    "kem-pipeline": {"board": "--board ulx3s", "board-ecpix5": "--board ecpix5"},
    "butterfly": {
        "board-ecpix5": "--board ecpix5",
        "board-versa": "--board versa_ecp5",
        "board": "--board icebreaker",
    },
}
# Debian's package qflow-tech-osu018 has it: Oklahoma State University's cells for 180 nm.
LIBERTY = "/usr/share/qflow/tech/osu018/osu018_stdcells.lib"
# Each core's flips in a sample. The slower that it simulates, the fewer.
UPSETS = {
    "kem-fast": {"upsets": "--flips 2000", "upsets-lockstep": "--lockstep --flips 500"},
    "kem-turbo": {"upsets": "--flips 150"},
    "kem-compact": {"upsets": "--flips 150"},
    "kem-masked": {"upsets": "--flips 30"},
    "kem-tiny": {"upsets": "--flips 30"},
    "kem-pipeline": {"upsets": "--flips 300"},
}
_TIMELINES = ("kem-turbo", "kem-fast", "kem-compact")


def measurements() -> dict[tuple[str, str], str]:
    """The command for each design and part."""
    plan = {}
    for name in DESIGNS:
        plan[name, "cycles"] = f"bench {name}"
        plan[name, "xc7"] = f"bench {name} --synth xc7"
        for part, flags in VARIANTS.get(name, {}).items():
            plan[name, part] = f"bench {name} --synth xc7 {flags}".strip()
        for part, flags in BUILDS.get(name, {}).items():
            plan[name, part] = f"build --design {name} {flags}"
        for part, flags in UPSETS.get(name, {}).items():
            plan[name, part] = f"upsets {name} {flags}"
    for name in CORES:
        plan[name, "asic"] = f"bench {name} --synth asic --liberty {LIBERTY}"
    for name in BLOCKS:
        plan[name, "route"] = f"bench {name} --route"
    for profile in profiles.ALL:
        name = profile.design
        if len(DESIGNS[name].create().params) == 1:
            plan[name, "sizes"] = f"bench {name} --params ML-KEM-512 --params ML-KEM-1024"
            if profile.round3:
                sets = "--params Kyber512 --params Kyber768 --params Kyber1024"
                plan[name, "round3"] = f"bench {name} {sets}"
        if name in _TIMELINES:
            plan[name, "timeline"] = f"bench {name} --timeline docs/timeline-{profile.name}.svg"
    for size in (512, 1024):
        plan["kem-pipeline", f"cycles-{size}"] = f"bench kem-pipeline --params ML-KEM-{size}"
    plan["kem-pipeline", "ecp5"] = "bench kem-pipeline --synth ecp5"
    plan["kem-pipeline", "timeline"] = "bench kem-pipeline --timeline docs/timeline-pipeline.svg"
    plan["kem-masked", "leakage"] = "leakage kem-masked"
    plan["kem-fast", "speed"] = "bench kem-fast --speed"
    plan["kem-fast", "software"] = "bench kem-fast --software"
    plan = {key: f"kyberhdl {arguments}" for key, arguments in plan.items()}
    plan["kem-fast", "litex"] = "python examples/litex_soc/run.py --json --every-way"
    for name in {"kem-fast", "kem-pool"} & DESIGNS.keys():
        plan[name, "packets"] = f"python scripts/measure_packets.py {name}"
    return plan
