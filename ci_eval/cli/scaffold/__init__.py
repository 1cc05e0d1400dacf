"""What `ci-eval init` writes."""
