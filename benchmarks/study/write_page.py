"""Rewrite the tables of README.md from the committed results.

python benchmarks/study/write_page.py [--replace NAME STUDY_JSON] [--out DIR]

NAME.json.gz holds the results of NAME.yml. --out also writes each study's own files, study.html too, to DIR/NAME.
"""

import argparse
import gzip
import re
from pathlib import Path

from ci_eval.study import tables
from ci_eval.study.outputs import write_study
from ci_eval.study.records import parse_study, read_study

FOLDER = Path(__file__).parent
PAGE = FOLDER / "README.md"
# <!-- modules.gains: 3 s --> ... <!-- end --> holds tables.gains(study, "3 s") for modules.json.gz.
BLOCK = re.compile(r"^(<!-- ([\w-]+)\.(\w+)(?:: (.+?))? -->\n).*?^(<!-- end -->)", re.MULTILINE | re.DOTALL)


def markdown(table):
    if isinstance(table, str):
        return f"{table}\n"
    rule = ["---" if column < table.labels else "---:" for column in range(len(table.headers))]
    lines = (f"| {' | '.join(row)} |\n" for row in (table.headers, rule, *table.rows))
    return f"**{table.title}**\n\n{''.join(lines)}\n"


def committed():
    paths = {path.name.removesuffix(".json.gz"): path for path in FOLDER.glob("*.json.gz")}
    return {name: parse_study(gzip.decompress(path.read_bytes()), path.name) for name, path in paths.items()}


def rewritten(page, studies):
    def fill(block):
        return block[1] + markdown(getattr(tables, block[3])(studies[block[2]], *filter(None, [block[4]]))) + block[5]

    return BLOCK.sub(fill, page)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace", nargs=2, metavar=("NAME", "STUDY_JSON"))
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    if arguments.replace:
        name, path = arguments.replace
        results = read_study(Path(path)).model_dump_json().encode()
        (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(results, mtime=0))
    studies = committed()
    PAGE.write_text(rewritten(PAGE.read_text(), studies))
    for name, study in studies.items() if arguments.out else ():
        write_study(study, arguments.out / name)


if __name__ == "__main__":
    main()
