"""Prometheus metrics. No label holds data from a user's model."""

from prometheus_client import Counter, Gauge, Histogram

REQUESTS = Counter("reward_designer_requests", "HTTP requests.", ["route", "status"])
REQUEST_SECONDS = Histogram(
    "reward_designer_request_seconds", "Request latency.", ["route"], buckets=[0.005, 0.02, 0.1, 0.5, 2, 10, 60, 600]
)
OUTCOMES = Counter("reward_designer_outcomes", "Operations that a worker finished.", ["operation", "code"])
IN_PROGRESS = Gauge("reward_designer_in_progress", "Calls running or waiting for a worker.", ["lane"])
WORKERS_REPLACED = Counter("reward_designer_workers_replaced", "Workers that crashed, or were killed or recycled.")
