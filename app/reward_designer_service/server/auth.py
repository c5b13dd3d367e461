"""Authentication by API key, and protection against cross-site requests for a server without keys."""

import hmac
import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import Request

from reward_designer_service import problems
from reward_designer_service.server.settings import Settings


def authenticate_request(request: Request, settings: Settings) -> str:
    """Return the request's API key, or "" if the server has no keys. Raise `Unauthorized` or `Forbidden`."""
    if not settings.api_keys:
        _reject_cross_site_request(request, settings)
        return ""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    api_key = token.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")
    if any(hmac.compare_digest(api_key.encode(), key.get_secret_value().encode()) for key in settings.api_keys):
        return api_key
    detail = "Send a valid API key, as Authorization: Bearer KEY or X-API-Key: KEY."
    if api_key:
        detail = f"This API key is wrong. {detail}"
    raise problems.Unauthorized(detail)


def _reject_cross_site_request(request: Request, settings: Settings) -> None:
    """Raise `Forbidden` for a request that may be cross-site request forgery or DNS rebinding.

    Any web page can POST to a server that the browser can reach, and can resolve its own hostname to that server.
    So a request with `Origin`, which browsers send, must be same-origin, under a hostname that no other site controls.
    """
    host = request.headers.get("host", "")
    origin = request.headers.get("origin")
    hostname = _parse_hostname(origin or f"//{host}")
    if hostname in settings.allowed_hosts or (origin is None and not _is_loopback(settings.host)):
        return
    is_localhost = hostname == "localhost" or hostname.endswith(".localhost")
    is_trusted_hostname = is_localhost or _parse_ip_address(hostname) is not None
    is_cross_origin = origin is not None and origin.partition("://")[2].lower() != host.lower()
    if is_cross_origin or not is_trusted_hostname:
        raise problems.Forbidden(
            f"A server without API keys does not serve {hostname[:100]!r}. Set API_KEYS, or list it in ALLOWED_HOSTS."
        )


def _parse_hostname(url: str) -> str:
    """Return the hostname of `url`, or `url` itself if it has none."""
    with suppress(ValueError):
        return urlsplit(url).hostname or url
    return url


def _parse_ip_address(hostname: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(hostname)
    return None


def _is_loopback(hostname: str) -> bool:
    address = _parse_ip_address(hostname)
    return address.is_loopback if address else hostname == "localhost"
