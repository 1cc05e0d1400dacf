"""What the toolchains share that drive another language's own tools through worker/toolchains/external."""
