"""Execute the notebooks and store their outputs.

python notebooks/execute.py [NOTEBOOK ...] [--check]
"""

import argparse
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parent
MAX_BYTES = 1_000_000


def execute(path: Path) -> str:
    """The notebook with fresh outputs, less what would differ from one machine to the next."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True).execute()
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        # Warnings quote local paths, so they go to the terminal and not into the file.
        for output in [o for o in cell.get("outputs", []) if o.get("name") == "stderr"]:
            print(output.text, end="")
            cell.outputs.remove(output)
    return nbformat.writes(notebook) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("notebooks", type=Path, nargs="*", default=sorted(FOLDER.glob("*.ipynb")))
    parser.add_argument("--check", action="store_true", help="execute, but store nothing")
    args = parser.parse_args()
    for path in args.notebooks:
        data = execute(path).encode()
        print(f"{path.name}: {len(data):,} bytes", flush=True)
        if len(data) > MAX_BYTES:
            raise SystemExit(f"{path.name} is over {MAX_BYTES:,} bytes; use smaller pictures.")
        if not args.check:
            path.write_bytes(data)


if __name__ == "__main__":
    main()
