"""The command's exit statuses."""

EXIT_SUCCESS = 0
EXIT_FAILURE = 1  # no reward was designed, or an audit failed
EXIT_INVALID_INPUT = 2
