"""Builds a benchmark for each MPI library, and runs it with that library's launcher and settings."""
import functools
import hashlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILT = HERE.parent / "bin/bench"  # kept, so that a short selection does not wait for compilers
CACHE = Path(os.environ.get("METHANE_PEERS", Path.home() / ".cache/methane-peers"))
PEERS = {"mpich": "mpich=5.0.2", "mvapich": "mvapich=4.1", "openmpi": "openmpi=5.0.11",
         "intel": "impi_rt=2021.17.0"}
UNBOUND = ("threads", "spawn", "launch")  # rows in which binding would not help the peers
CORES = 2
JOB_SECONDS = 90
FIGURE = re.compile(r"^(\S+)\t([\d.]+|inf)(?: .*)?$", re.MULTILINE)

Command = tuple[dict[str, str], list[str]]


def is_peer(name: str) -> bool:
    return name.split("/")[0] in PEERS


def prepare() -> None:
    """Confines this process and its jobs to the cores whose distance is measured."""
    BUILT.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])


def build_c(program: str, compiler: str, *flags: str) -> str:
    argv = [compiler, "-O2", f"-I{BUILT}", f"{HERE}/{program}.c", *flags, "-lpthread"]
    sources = [HERE / f"{program}.c", *sorted(HERE.glob("*.h")), *sorted(BUILT.glob(f"{program}*.h"))]
    digest = hashlib.sha256(repr((argv, [path.read_text() for path in sources])).encode()).hexdigest()
    binary = BUILT / f"{program}-{digest[:12]}"
    if not binary.exists():
        subprocess.run(argv + ["-o", binary], check=True)
    return str(binary)


@functools.cache
def build_go(package: str, tags: str = "") -> str:
    binary = BUILT / (Path(package).name + tags)
    subprocess.run(["go", "build", "-tags", tags, "-o", binary, package], check=True, cwd=HERE.parent)
    return str(binary)


def build_mpicc() -> str:
    """Installs this tree's C library, and returns its compiler wrapper."""
    subprocess.run(["make", "-s", "install-c", f"PREFIX={BUILT}/methane"], check=True, cwd=HERE.parent)
    return f"{BUILT}/methane/bin/mpicc"


def installed(peer: str) -> Path:
    prefix = CACHE / peer
    if not (prefix / "bin/mpiexec").exists():
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", PEERS[peer]],
                       check=True, stdout=sys.stderr)
    return prefix


def peer_commands(peer: str, program: str, ranks: int, net: bool = False, row: str = "") -> dict[str, Command]:
    """The peer's fastest known settings, one command for each of its network back ends."""
    prefix = installed(peer)
    headers = installed("mpich" if peer == "intel" else peer) / "include"  # Intel MPI has MPICH's ABI
    binary = build_c(program, "gcc", "-w", f"-I{headers}", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi")
    crowded = ranks > CORES
    bind = not crowded and row not in UNBOUND
    start, job = [f"{prefix}/bin/mpiexec"], ["-n", str(ranks), binary]
    if peer == "openmpi":
        return {peer: ({}, start + [
            "--allow-run-as-root", "--oversubscribe", "--bind-to", "core" if bind else "none",
            "--mca", "pml", "ob1", "--mca", "btl", "self,tcp" if net else "self,sm,tcp",
            "--mca", "btl_tcp_if_include", "lo"] + job)}
    if peer == "intel":
        env = {"I_MPI_ROOT": str(prefix), "PATH": f"{prefix}/bin:{os.environ['PATH']}", "FI_PROVIDER": "tcp",
               "LD_LIBRARY_PATH": f"{prefix}/lib", "FI_PROVIDER_PATH": f"{prefix}/lib",
               "I_MPI_SPAWN": "on" if row == "spawn" else "off"}
        if net:
            env |= {"I_MPI_FABRICS": "ofi", "I_MPI_COLL_INTRANODE": "pt2pt"}
        return {peer: (env, start + job)}
    if peer == "mvapich" and net:
        return {}  # its network path is MPICH's
    if crowded and row != "launch":
        return {}  # these two never yield a core: 16 ms a barrier, against 0.02 for the others
    env = {"FI_PROVIDER": "tcp", "MVP_ENABLE_AFFINITY": "0"}
    if net:
        env |= {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "tcp,self"}
    argv = start + (["-bind-to", "core"] if bind else []) + job
    if peer == "mvapich":
        return {peer: (env, argv)}
    return {f"mpich/{n}": (env | {"MPIR_CVAR_CH4_NETMOD": n}, argv) for n in ("ofi", "ucx")}


def fabrics() -> str:
    """A folder with MPICH's libfabric and UCX, and without its MPI libraries."""
    folder = BUILT / "fabrics"
    folder.mkdir(exist_ok=True)
    for path in (installed("mpich") / "lib").iterdir():
        if "mpi" not in path.name:
            (folder / path.name).unlink(missing_ok=True)
            (folder / path.name).symlink_to(path)
    return str(folder)


def our_command(mpiexec: str, binary: str, ranks: int, netmod: str = "") -> Command:
    """Default settings. With a netmod, over TCP, on the same libfabric and UCX builds as MPICH."""
    env = {"METHANE_SHM": "0", "METHANE_NETMOD": netmod, "FI_PROVIDER": "tcp", "UCX_TLS": "tcp,self",
           "LD_LIBRARY_PATH": fabrics()} if netmod else {}
    return env | {"PEERBENCH_LIBRARY": "Methane"}, [mpiexec, "-n", str(ranks), binary]


def run(name: str, command: Command, arguments: list[str]) -> tuple[dict[str, float], bool]:
    """The figures that a job printed, and whether it succeeded. The figure launch is its own microseconds."""
    env, argv = command
    isolate = ["unshare", "-n" if os.geteuid() == 0 else "-rn", "sh", "-c",
               'ip link set lo up && date +start%t%s%6N && exec "$@"', "-"]
    job = subprocess.Popen(isolate + argv + arguments, env=os.environ | env, text=True,
                           stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    try:
        out, err = job.communicate(timeout=JOB_SECONDS)
    except subprocess.TimeoutExpired:
        job.send_signal(signal.SIGTERM)
        out, err = job.communicate()
    end = time.time() * 1e6
    figures = {key: float(value) for key, value in FIGURE.findall(out)}
    if job.returncode == 0:
        return figures | {"launch": end - figures["start"]}, True
    unfinished = next((a for a in arguments if a not in figures and a[0].isalpha()), "its exit")
    print(f"{name} ended with status {job.returncode} on {unfinished}\n{err[-400:]}", file=sys.stderr)
    return figures, False
