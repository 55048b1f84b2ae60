"""What a kernel gains when it is compiled for the checker."""
