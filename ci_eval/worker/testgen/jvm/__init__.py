"""The optimizer's side of a job on a Maven project: a server in Java (cieval/), and the relay that keeps it up."""
