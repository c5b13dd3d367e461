"""The HTTP service. Its routes pass each call to a worker process, synchronously or as a durable job."""
