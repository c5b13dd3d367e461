"""The HTTP client, which runs the library's operations on a server."""
