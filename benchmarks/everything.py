"""Run every benchmark in turn, which takes some hours. One that needs a peer that is not given is passed over.

python benchmarks/everything.py FOLDER NOTES_FOLDER [--comorbidipy PYTHON] [--mallet PATH --tomotopy PYTHON] ...
"""

import argparse
import subprocess
import sys
from pathlib import Path

PEERS = ("comorbidipy", "mallet", "tomotopy", "medspacy", "rscript", "shap")
# Each script's arguments after its folder. A peer's name in braces stands for the path of its Python, or its program.
BENCHMARKS = {
    "commands": "",
    "scores": "--peer-python {comorbidipy} --huge",
    "readers": "",
    "engines": "",
    "topics": "{notes} --mallet {mallet} --tomotopy-python {tomotopy}",
    "mentions": "{notes} --medspacy-python {medspacy} --copies 1 10 50",
    "studies": "--rscript {rscript}",
    "detection": "{notes}",
    "undiagnosed": "{notes}",
    "short_form": "--peer-python {shap} --pairs 1",
    "screening": "{notes}",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("notes", help="the folder of the four sets of notes.py")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    for peer in PEERS:
        parser.add_argument(f"--{peer}", metavar="PATH")
    options = parser.parse_args()
    given = {name: path for name, path in vars(options).items() if path}
    for name in options.only:
        print(f"\n## {name}", flush=True)
        try:
            arguments = [word.format(**given) for word in BENCHMARKS[name].split()]
        except KeyError as peer:
            print(f"Passed over, for want of --{peer.args[0]}.")
            continue
        (folder := options.folder / name).mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), folder, *arguments], check=True)


if __name__ == "__main__":
    main()
