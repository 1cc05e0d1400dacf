"""What every job gets: its first process, the stream to the host, and ways to run and clean up after untrusted code."""
