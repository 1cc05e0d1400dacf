"""Where set-up leaves what the server needs."""

TOOLS = ".ci-eval/jvm"  # from the project's root
CLASSPATH_FILE = "target/ci-eval.classpath"  # from each Maven module's folder
