"""Check what `ci-eval optimize` reported for one Java class against Maven's own JaCoCo and PIT plugins.

python benchmarks/jvm_confirm.py PROJECT OUT CLASS

The project is copied, and its tests are replaced by those under OUT/tests.
"""

import csv
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

JACOCO = "org.jacoco:jacoco-maven-plugin:0.8.13"
# Maven 3.8's own Surefire is too old to find JUnit 5 tests.
SUREFIRE = "org.apache.maven.plugins:maven-surefire-plugin:3.5.2"
PIT = """<plugin><groupId>org.pitest</groupId><artifactId>pitest-maven</artifactId><version>1.19.1</version>
<configuration><jvmArgs><value>-XX:TieredStopAtLevel=1</value></jvmArgs></configuration>
<dependencies><dependency><groupId>org.pitest</groupId><artifactId>pitest-junit5-plugin</artifactId>
<version>1.2.3</version></dependency></dependencies></plugin>"""


def add_pit(pom):
    text = pom.read_text()
    if "<build>" not in text:
        text = text.replace("</project>", "<build><plugins></plugins></build></project>")
    pom.write_text(re.sub(r"(<build>.*?<plugins>)", lambda match: match[0] + PIT, text, count=1, flags=re.DOTALL))


def confirm(copy, name):
    goals = [f"{JACOCO}:prepare-agent", "test-compile", f"{SUREFIRE}:test", f"{JACOCO}:report"]
    goals.append("org.pitest:pitest-maven:mutationCoverage")
    settings = [f"-DtargetClasses={name},{name}$*", f"-DtargetTests={name}Generated*", "-DoutputFormats=XML"]
    subprocess.run(["mvn", "--batch-mode", "--quiet", *goals, *settings], cwd=copy, check=True, stdout=sys.stderr)
    package, _, simple = name.rpartition(".")
    with (copy / "target/site/jacoco/jacoco.csv").open() as file:
        rows = [
            row for row in csv.DictReader(file) if (row["PACKAGE"], row["CLASS"].split(".")[0]) == (package, simple)
        ]
    counts = {}
    for metric, column in (("line_coverage", "LINE"), ("branch_coverage", "BRANCH")):
        covered, missed = (sum(int(row[f"{column}_{end}"]) for row in rows) for end in ("COVERED", "MISSED"))
        counts[metric] = covered, covered + missed
    mutants = ElementTree.parse(copy / "target/pit-reports/mutations.xml").getroot()
    return counts | {"mutation_score": (sum(each.get("detected") == "true" for each in mutants), len(mutants))}


def main(project, out, name):
    reported = json.loads(Path(out, "report.json").read_text())["suites"][0]["metrics"]["head"]
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(project, Path(folder, "project"))
        shutil.rmtree(copy / "src/test", ignore_errors=True)
        shutil.copytree(Path(out, "tests"), copy / "src/test/java")
        add_pit(copy / "pom.xml")
        for metric, (part, whole) in confirm(copy, name).items():
            print(f"{metric}: reported {reported[metric]:.1%}, confirmed {part}/{whole} = {part / whole:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
