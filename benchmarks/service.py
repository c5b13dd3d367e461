"""The service on loopback: its overhead, its behavior under load, and its limits."""

import asyncio
import gzip
import json
import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from typing import Self

import numpy as np
import psutil

import reward_designer as rd
from benchmarks import families
from benchmarks.measuring import format_duration, print_header, print_row, start_server
from benchmarks.servers import Server

CLIENT_COUNT = 32
MIXED_REQUEST_COUNT = 5000
SMALL_REQUEST = families.load_case("russell_norvig")
WORKER_MEMORY_MB = 1500

type HttpRequest = tuple[str, bytes]  # path and body
type HttpResponse = tuple[int, bytes]  # status and body


def run(seed: int) -> None:
    """Print the benchmark's table."""
    print_header("measure", "result")
    with start_server(worker_memory_mb=WORKER_MEMORY_MB) as server:
        asyncio.run(_measure_overhead(server))
        _measure_throughput(server)
        _measure_mixed_load(server, seed)
        _measure_deadline_overrun(server, seed)
        _measure_limit_rejections(server)
    with start_server(workers=1) as server:
        _measure_large_jobs(server, seed)


class MinimalHttpClient:
    """An HTTP/1.1 client on one connection, which uses little CPU time so that it does not slow the server."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def connect(cls, port: int) -> Self:
        return cls(*await asyncio.open_connection("127.0.0.1", port))

    async def send_request(self, path: str, body: bytes = b"") -> HttpResponse:
        """Send a POST request, or a GET request if `body` is empty."""
        method = "POST" if body else "GET"
        request_head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        self._writer.write(request_head.encode() + body)
        response_head = (await self._reader.readuntil(b"\r\n\r\n")).decode()
        status = int(response_head[9:12])
        content_length = int(response_head.split("content-length: ")[1].split()[0])
        return status, await self._reader.readexactly(content_length)


async def _send_requests(port: int, requests: list[HttpRequest], client_count: int) -> list[HttpResponse]:
    """Send `requests` over `client_count` concurrent connections, and return the responses in the same order."""
    response_by_index = {}
    pending = enumerate(requests)

    async def run_client() -> None:
        client = await MinimalHttpClient.connect(port)
        for index, request in pending:
            response_by_index[index] = await client.send_request(*request)

    await asyncio.gather(*(run_client() for _ in range(client_count)))
    return [response_by_index[index] for index in range(len(requests))]


def _time_library_designs(count: int) -> float:
    """Return the seconds that `count` small designs take in this process."""
    start_time = time.perf_counter()
    for _ in range(count):
        rd.design(**SMALL_REQUEST)
    return time.perf_counter() - start_time


async def _measure_overhead(server: Server) -> None:
    client = await MinimalHttpClient.connect(server.port)
    body = json.dumps(SMALL_REQUEST).encode()
    library_seconds = []
    http_seconds = []
    for _ in range(300):
        library_seconds.append(_time_library_designs(1))
        start_time = time.perf_counter()
        await client.send_request("/v1/design", body)
        http_seconds.append(time.perf_counter() - start_time)
    baseline = np.median(library_seconds)
    overhead = np.median(http_seconds) - baseline
    print_row("HTTP adds to a small request", f"{format_duration(overhead)}, on {format_duration(baseline)}")


def _measure_throughput(server: Server) -> None:
    core_count = len(os.sched_getaffinity(0))
    request_count = 1000
    with ProcessPoolExecutor(core_count, get_context("spawn")) as executor:
        list(executor.map(_time_library_designs, [100] * core_count))  # warm-up
        library_seconds = max(executor.map(_time_library_designs, [request_count // core_count] * core_count))
    library_rate = request_count / library_seconds
    requests = [("/v1/design", json.dumps(SMALL_REQUEST).encode())] * request_count
    start_time = time.perf_counter()
    responses = asyncio.run(_send_requests(server.port, requests, CLIENT_COUNT))
    http_rate = sum(status == 200 for status, _ in responses) / (time.perf_counter() - start_time)
    comparison = f"{http_rate / library_rate:.0%} of the library's {library_rate:.0f} on {core_count} cores"
    print_row("small requests a second", f"{http_rate:.0f}, which is {comparison}")


def _sample_health_latencies(port: int, seconds: float) -> list[float]:
    """Poll /healthz for `seconds`, and return the latency of each request in seconds."""

    async def poll_health() -> list[float]:
        client = await MinimalHttpClient.connect(port)
        latencies = []
        end_time = time.monotonic() + seconds
        while time.monotonic() < end_time:
            start_time = time.monotonic()
            await client.send_request("/healthz")
            latencies.append(time.monotonic() - start_time)
            await asyncio.sleep(0.01)
        return latencies

    return asyncio.run(poll_health())


def _get_total_memory_mb(server: Server) -> int:
    processes = [psutil.Process(server.process.pid), *server.workers]
    return round(sum(process.memory_info().rss for process in processes) / 2**20)


def _build_mixed_requests(seed: int) -> list[HttpRequest]:
    maze = families.build_maze(6, seed)
    calls = [
        ("design", SMALL_REQUEST),
        ("design", families.load_case("chain_dense")),
        ("design", families.build_maze(12, seed)),
        ("design", SMALL_REQUEST | {"min_gap": 1}),
        ("design", SMALL_REQUEST | {"policy": []}),
        ("audit", families.load_case("corridor_naive_shaping")),
        ("shape", maze | {"potential": "distance"}),
        ("frontier", SMALL_REQUEST | {"discounts": [0.92, 0.95]}),
        ("simulate", maze | {"rewards": {"own": "own"}, "learner": {"runs": 5}}),
    ]
    return [(f"/v1/{operation}", json.dumps(request).encode()) for operation, request in calls]


def _parse_without_timings(response: HttpResponse) -> object:
    status, body = response
    return status, json.loads(body, object_hook=lambda fields: fields | {"seconds": 0})


def _measure_mixed_load(server: Server, seed: int) -> None:
    requests = _build_mixed_requests(seed)
    expected = list(map(_parse_without_timings, asyncio.run(_send_requests(server.port, requests, 1))))
    batches = np.random.default_rng(seed).integers(len(requests), size=(5, MIXED_REQUEST_COUNT // 5))
    match_count = 0
    busy_count = 0
    memory_mb = []
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        executor.submit(_sample_health_latencies, server.port, 0).result()  # wait for the process to start
        latencies = executor.submit(_sample_health_latencies, server.port, 30)
        for batch in batches:
            responses = asyncio.run(_send_requests(server.port, [requests[index] for index in batch], CLIENT_COUNT))
            for index, response in zip(batch, responses, strict=True):
                match_count += _parse_without_timings(response) == expected[index]
            busy_count += sum(status == 503 for status, _ in responses)
            memory_mb.append(_get_total_memory_mb(server))
        other_count = MIXED_REQUEST_COUNT - match_count - busy_count
        print_row(
            f"{MIXED_REQUEST_COUNT:,} mixed requests, {CLIENT_COUNT} clients",
            f"{match_count:,} as when alone, {busy_count} busy, {other_count} other",
        )
        print_row("MB in all processes, after each 1,000", ", ".join(map(str, memory_mb)))
        print_row("/healthz under that load, 99th percentile", format_duration(np.percentile(latencies.result(), 99)))

        large_body = json.dumps(SMALL_REQUEST).encode() + b" " * 100_000_000
        latencies = executor.submit(_sample_health_latencies, server.port, 3)
        while not latencies.done():
            server.post("design", large_body).raise_for_status()
        print_row(
            "/healthz during 100 MB uploads, 99th percentile", format_duration(np.percentile(latencies.result(), 99))
        )


def _measure_deadline_overrun(server: Server, seed: int) -> None:
    time_limit = 2

    def measure_overrun(operation: str, request: families.Request) -> float:
        body = json.dumps(request | {"time_limit": time_limit}).encode()
        start_time = time.perf_counter()
        assert server.post(operation, body).status_code in (200, 504)
        return time.perf_counter() - start_time - time_limit

    slow_calls = [  # one more than the server has slots on two cores, so that one is queued
        ("design", families.build_maze(109, seed)),
        ("design", families.build_random_graph(3000, seed)),
        ("tune", families.build_maze(20, seed)),
    ]
    with ThreadPoolExecutor() as executor:
        futures = [executor.submit(measure_overrun, *call) for call in slow_calls]
    print_row(
        f"the worst overrun of a {time_limit} s time_limit", format_duration(max(future.result() for future in futures))
    )


def _measure_limit_rejections(server: Server) -> None:
    def encode_request(transitions: object, **keys: object) -> bytes:
        return json.dumps({"mdp": {"discount": 0.9, "transitions": transitions}, "policy": "optimal", **keys}).encode()

    self_loop = [[0, 0, 0, 1, 0]]
    call_by_limit = {
        "body size": ("design", b" " * (2**27 + 1), {}),
        "body size, gzip of 1 GB": ("design", gzip.compress(b" " * 2**24) * 64, {"content_encoding": "gzip"}),
        "nesting": ("design", b"[" * 10**6, {}),
        "JSON values": ("design", encode_request(self_loop * 6_000_000), {}),
        "transitions": ("design", encode_request(self_loop * 2_000_001), {}),
        "states": ("design", encode_request([[state, 0, state, 1] for state in range(500_001)]), {}),
        "features": ("design", encode_request(self_loop, features={"names": [*range(2_000_001)], "entries": []}), {}),
        "simulated steps": (
            "simulate",
            encode_request(self_loop, rewards={"own": "own"}, learner={"steps": 10**9}),
            {},
        ),
    }
    for limit_name, (operation, body, headers) in call_by_limit.items():
        time.sleep(3)  # a worker with a high peak memory is being replaced
        start_time = time.perf_counter()
        problem = server.post(operation, body, **headers).json()
        print_row(
            f"past the limit on {limit_name}",
            f"{problem['code']} in {format_duration(time.perf_counter() - start_time)}",
        )


def _measure_large_jobs(server: Server, seed: int) -> None:
    job_count = 20
    request = families.build_random_graph(160_000, seed)
    request |= {"rewards": {"none": [0] * 160_000}, "learner": {"steps": 1, "runs": 2}}
    body = json.dumps(request, indent=0).encode().ljust(10**8)
    server_process = psutil.Process(server.process.pid)
    initial_rss = server_process.memory_info().rss
    peak_rss = initial_rss
    with ThreadPoolExecutor(job_count) as executor:
        start_time = time.perf_counter()
        futures = [executor.submit(server.post, "simulate", body, prefer="respond-async") for _ in range(job_count)]
        while not all(future.done() for future in futures):
            peak_rss = max(peak_rss, server_process.memory_info().rss)
            time.sleep(0.02)
    seconds = time.perf_counter() - start_time
    accepted_count = sum(future.result().status_code == 202 for future in futures)
    growth = f"the front process grew by {(peak_rss - initial_rss) >> 20} MB"
    print_row(
        f"{job_count} jobs of {len(body) / 1e6:.0f} MB at once",
        f"{accepted_count} accepted in {format_duration(seconds)}; {growth}",
    )
