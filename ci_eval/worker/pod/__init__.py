"""What runs in a Kubernetes pod, besides the job itself."""
