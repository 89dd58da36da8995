"""`make bench`: report each speed target and its baseline. `make bench ARGS=engine` runs one group."""

import os
import subprocess
import sys
from importlib import import_module

GROUPS = ("engine", "models", "networks", "window", "window-models", "images", "launch", "features")

# Allow bytecode caching, as for an installed gdviz and for the baselines.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

group_names = sys.argv[1:] or GROUPS
if len(group_names) > 1:
    for name in group_names:  # separate processes keep the memory measurements independent
        subprocess.run([sys.executable, "-m", __package__, name], check=True)
else:
    group = import_module(f"tests.benchmarks.{group_names[0].replace('-', '_')}")
    print(f"\n### {group_names[0].capitalize()}\n\n{group.HEADER}\n{'|---' * (group.HEADER.count('|') - 1)}|")
    for row in group.run_benchmarks():
        print("| " + " | ".join(row) + " |", flush=True)
