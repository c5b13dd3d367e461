"""Limits on which the service and its clients must agree."""

MAX_SHORT_BODY_BYTES = 128 * 1024  # the service schedules a call with a larger body as a long call
