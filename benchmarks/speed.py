"""Times every step beside the fastest other tool, each in a process of its own.

    python benchmarks/speed.py [NAME]...

The first call meshes the full DTC hull, which takes about six minutes.
"""

import importlib
import resource
import subprocess
import sys

MODULES = ("speed_geometry", "speed_surrogates", "speed_files", "speed_commands")


def benchmarks():
    modules = map(importlib.import_module, MODULES)
    return {work.__name__: work for module in modules for work in module.BENCHMARKS}


if __name__ == "__main__":
    known = benchmarks()
    names = sys.argv[1:] or list(known)
    if unknown := set(names) - set(known):
        sys.exit(f"no benchmark {', '.join(unknown)}. There are: {', '.join(known)}")
    if len(names) > 1:
        sys.exit(max([subprocess.run([sys.executable, __file__, n]).returncode for n in names]))
    known[names[0]]()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"  ({names[0]}: peak memory {peak:,.0f} MB, the peers' included)")
