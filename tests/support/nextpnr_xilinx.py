"""A stand-in for ``nextpnr-xilinx``, in both of its forms. It routes nothing.

Its options, its search for a database, its refusals and the form of its log follow the source of
YosysHQ/nextpnr at 7c0c1c40 (himbaechel) and of openXC7/nextpnr-xilinx at e22bcf69 (classic).
``scenario.json``, beside the program, says which it is and how the route goes.
"""

import itertools
import json
import re
import sys
from pathlib import Path

FLAGS = "help verbose quiet debug force pack-only no-route no-place no-pack timing-allow-fail"
VALUES = "log json write seed placer router freq sdf chipdb"
MORE_VALUES = {"himbaechel": "top threads sdc report device vopt", "classic": "xdc fasm"}
PLACERS = {"himbaechel": ["sa", "heap", "static"], "classic": ["sa", "heap"]}
SHORT = {"-h": "--help", "-q": "--quiet", "-l": "--log", "-o": "--vopt"}
CELLS = r"LUT\d|INV|MUXF[78]|CARRY4|FD[RSCP]E|RAM\w+|SRL\w+|DSP48E1|[IO]BUF\w*|BUFG|PLLE2_\w+"

PATHS = {
    "himbaechel": """\
Info:       type curr  total name
Info:   clk-to-q  0.30  0.30 Source {start}.Q
Info:    routing  1.00  1.30 Net {net} (31,90) -> (33,94)
Info:                          Sink $abc$1$lut.A1
Info:      logic  0.10  1.40 Source $abc$1$lut.O6
Info:    routing {wire: 5.2f} {before: 5.2f} Net $abc$1$net (33,94) -> (33,94)
Info:                          Sink end.D
Info:      setup  0.10 {ns: 5.2f} Source end.D
Info: 0.50 ns logic, {routing:.2f} ns routing
""",
    "classic": """\
Info: curr total
Info:  0.3  0.3  Source {start}.Q
Info:  1.0  1.3    Net {net} budget 4.950000 ns (31,90) -> (33,94)
Info:                Sink $abc$1$lut.A1
Info:  0.1  1.4  Source $abc$1$lut.O6
Info: {wire:4.1f} {before:4.1f}    Net $abc$1$net budget 4.950000 ns (33,94) -> (33,94)
Info:                Sink end.D
Info:  0.1 {ns:4.1f}  Setup end.D
Info: 0.5 ns logic, {routing:.1f} ns routing
""",
}


def main(program, words):
    scenario = json.loads(program.with_name("scenario.json").read_text())
    engine = scenario["engine"]
    status = 125 if engine == "himbaechel" else 255
    values = {*VALUES.split(), *MORE_VALUES[engine].split()} - {scenario.get("lacks")}
    given, vopts, words = {}, {}, iter(words)
    for word in words:
        name = SHORT.get(word, word).removeprefix("--")
        if name not in values and name not in FLAGS.split():
            print(f"unrecognised option '{word}'")
            return status
        if name in given and name != "vopt":
            print(f"option '--{name}' cannot be specified more than once")
            return status
        given[name] = next(words) if name in values else True
        if name == "vopt":
            vopts.update([given[name].split("=")])
    if "help" in given:
        for name in (*FLAGS.split(), *values):
            shown = {"vopt": "-o [ --vopt ]", "log": "-l [ --log ]"}.get(name, f"--{name}")
            about = f"available: {', '.join(PLACERS[engine])}" * (name == "placer")
            print(f"  {shown}{' arg' * (name in values)}   {about}", file=sys.stderr)
        return 0

    Path("arguments.json").write_text(json.dumps(given | vopts))
    with open(given["log"], "w", buffering=1) as log:

        def say(text):
            for stream in (log, sys.stderr):
                print(text, file=stream, flush=True)

        if unknown := vopts.keys() - {"xdc", "fasm"}:
            print(f"Error: unrecognized --vopt option: {min(unknown)}", file=sys.stderr)
            return 0
        if problem := next(refusals(program, engine, given | vopts), scenario.get("error")):
            say(f"ERROR: {problem}")
            return status
        is_met = route(say, engine, scenario, float(given.get("freq", 12)))
    Path((given | vopts)["fasm"]).write_text("CLBLL_L_X2Y0.SLICEL_X0.AFF.ZINI\n")
    return 0 if is_met or "timing-allow-fail" in given else 1


def refusals(program, engine, given):
    database = given.get("chipdb")
    if engine == "himbaechel":
        pattern = r"(xc7[azks]\d+t?|xc7vx\d+t?)([a-z0-9]+)-(\dL?)"
        if not (device := re.fullmatch(pattern, given.get("device", ""))):
            yield f"Invalid device {given.get('device')}"
            return
        name = f"chipdb-{device[1].replace('xc7a35t', 'xc7a50t')}.bin"
        database = database or program.parents[1] / "share/nextpnr/himbaechel/xilinx" / name
    if not database:
        yield "chip database binary must be provided"
    if not Path(database).is_file():
        yield f"Unable to read chipdb {database}"
    if given.get("placer", "heap") not in PLACERS[engine]:
        yield f"Placer algorithm '{given['placer']}' is not supported"

    top = json.loads(Path(given["json"]).read_text())["modules"]["top"]
    for name, cell in top["cells"].items():
        if not re.fullmatch(CELLS, cell["type"]):
            yield f"Unable to place cell '{name}', no BELs remaining to implement '{cell['type']}'"
        if cell["type"].startswith("SRL"):  # as it did with each design that had many
            yield "attempting to reserve sink input path wire 'X2Y0/SLICE_X0Y0.WEMUX_OUT'"
    constraints = Path(given["xdc"]).read_text()
    for port, needed in itertools.product(top["ports"], ("LOC", "IOSTANDARD")):
        if not re.search(rf"set_property {needed} \w+ \[get_ports {{?{port}}}?]", constraints):
            yield f"port {port} has no {needed} property"
    if re.search(r"\[(?!get_ports)", constraints):
        yield "targets other than 'get_ports' are not supported"


def route(say, engine, scenario, target):
    """Logs a route, and gives whether the router would say that it met its clock."""
    say("Info: Packing constants..")
    say("Info: Creating initial analytic placement for 412 cells, random placement wirelen = 9.")
    say(f"Info: Max frequency for clock 'clk': 40.00 MHz (FAIL at {target:.2f} MHz)")
    say("Info: Max delay posedge $PACKER_VCC_NET -> posedge clk: 30.00 ns")
    say("Info: Running router2...")
    stalled = itertools.cycle([5800, 5830, 5790]) if scenario.get("stalls") else [40, 0]
    for n, left in enumerate(itertools.chain([21000, 9000], stalled), 1):
        say(f"Info:     iter={n} wires=90000 overused={left} overuse={left} archfail=NA")
        if n == 5000:
            return False
    if scenario.get("fails"):
        say("ERROR: Failed to route arc 0.0 of net 'a', from X1Y1/A to X2Y2/B.")
        sys.exit(125)

    def path(title, ns, start, net):
        say(f"Info: Critical path report for {title}:")
        times = {"ns": ns, "before": ns - 0.1, "wire": ns - 1.5, "routing": ns - 0.5}
        say(PATHS[engine].format(start=start, net=net, **times))

    mhz, ram_ns = scenario.get("mhz", 124.3), scenario.get("ram_ns")
    path("clock 'clk' (posedge -> posedge)", 1000 / mhz, "start", "top.passed")
    path("clock 'other' (posedge -> posedge)", 2, "count", "count")
    path("cross-domain path '<async>' -> 'posedge clk'", 25, "pin", "pin")
    if ram_ns:
        path("cross-domain path 'posedge $PACKER_VCC_NET' -> 'posedge clk'", ram_ns, "ram", "data")
    if (slack := scenario.get("hold")) is not None:
        say("Info: 3 Hold/min time violations (showing 10 worst paths):")
        say("ERROR: Hold/min time violation for clock 'posedge clk':")
        say(f"Info:       hold -0.16 {slack:5.2f} Source ram.ADB12")
    level, verdict = ("Info", "PASS") if mhz > target else ("ERROR", "FAIL")
    say(f"{level}: Max frequency for clock   'clk': {mhz:.2f} MHz ({verdict} at {target:.2f} MHz)")
    say("Info: Max frequency for clock 'other': 500.00 MHz (PASS at 100.00 MHz)")
    say("Info: Max delay <async>                 -> posedge clk: 25.00 ns")
    if ram_ns:
        say(f"Info: Max delay posedge $PACKER_VCC_NET -> posedge clk: {ram_ns:.2f} ns")
    return mhz > target and (slack is None or slack > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
