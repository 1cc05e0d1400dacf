"""Other tools' and benchmarks' files as a code-generation suite's."""
