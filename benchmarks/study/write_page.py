"""Rewrite the tables of docs/study.md from the committed results.

python benchmarks/study/write_page.py [STUDY_JSON] [--out DIR]

STUDY_JSON replaces the committed results first. --out also writes study.json, study.csv and study.html there.
"""

import argparse
import gzip
import re
from pathlib import Path

from ci_eval.study import tables
from ci_eval.study.outputs import write_study
from ci_eval.study.records import parse_study, read_study

RESULTS = Path(__file__).with_name("results.json.gz")
PAGE = Path(__file__).parents[2] / "docs/study.md"
# <!-- gains: 3 s --> ... <!-- end --> holds tables.gains(study, "3 s").
BLOCK = re.compile(r"^(<!-- (\w+)(?:: (.+?))? -->\n).*?^(<!-- end -->)", re.MULTILINE | re.DOTALL)


def markdown(table):
    if isinstance(table, str):
        return f"{table}\n"
    rule = ["---" if column < table.labels else "---:" for column in range(len(table.headers))]
    lines = (f"| {' | '.join(row)} |\n" for row in (table.headers, rule, *table.rows))
    return f"**{table.title}**\n\n{''.join(lines)}\n"


def committed():
    return parse_study(gzip.decompress(RESULTS.read_bytes()), RESULTS.name)


def rewritten(page, study):
    def fill(block):
        return block[1] + markdown(getattr(tables, block[2])(study, *filter(None, [block[3]]))) + block[4]

    return BLOCK.sub(fill, page)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", type=Path)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    if arguments.study:
        RESULTS.write_bytes(gzip.compress(read_study(arguments.study).model_dump_json().encode(), mtime=0))
    study = committed()
    PAGE.write_text(rewritten(PAGE.read_text(), study))
    if arguments.out:
        write_study(study, arguments.out)


if __name__ == "__main__":
    main()
