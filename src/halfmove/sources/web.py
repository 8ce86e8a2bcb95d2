"""An HTTP client that sends one request at a time, honours rate limits and retries a bounded number of times."""

import email.utils
import json
import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from time import sleep
from typing import Any, NamedTuple

import filelock
import httpx

from halfmove.runtime.cache import get_lock_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.version import VERSION

MAX_ATTEMPTS = 5  # consecutive, without progress
RATE_LIMIT_SECONDS = 60
MAX_WAIT_SECONDS = 900
_MAX_REDIRECTS = 5
_CONTACT_VARIABLE = "HALFMOVE_CONTACT"
_TIMEOUT = httpx.Timeout(90, connect=15)
_log = logging.getLogger("halfmove")


class Service(NamedTuple):
    """A download service: its display name, base URL and environment variables."""

    name: str
    url_variable: str  # the environment variable that overrides `url`
    url: str
    token_variable: str | None = None


LICHESS = Service("Lichess", "HALFMOVE_LICHESS_URL", "https://lichess.org", "LICHESS_TOKEN")
DUMPS = Service("The Lichess database", "HALFMOVE_LICHESS_DUMPS_URL", "https://database.lichess.org")
CHESSCOM = Service("chess.com", "HALFMOVE_CHESSCOM_URL", "https://api.chess.com")
TWIC = Service("TWIC", "HALFMOVE_TWIC_URL", "https://theweekinchess.com")


class UnavailableError(HalfmoveError):
    """The service cannot be used now, but may be later."""

    def __init__(self, cause: str, advice: str = "Run the same command later: what has arrived is kept.") -> None:
        """Create the error from its `cause` and the `advice` that follows it."""
        super().__init__(f"{cause}. {advice}")
        self.cause = cause


class NotFoundError(HalfmoveError):
    """A 404 or 410 response, which the caller may replace with a more specific error."""

    def __init__(self, service: Service, path: str, *, is_permanent: bool, is_html: bool) -> None:
        """Create the error for `path` at `service`. `is_permanent` means 410, and `is_html` an HTML body."""
        cause = (
            f"has removed {path} for good (410). Name other games"
            if is_permanent
            else f"has no {path} (404). Try later"
        )
        super().__init__(f"{service.name} {cause}.")
        self.is_permanent = is_permanent
        self.is_html = is_html


class RetryError(Exception):
    """A transient failure. Its message is a predicate that follows the service's name."""

    def __init__(self, cause: str = "broke off its reply", seconds: float | None = None) -> None:
        """Create the error from its `cause` and the `seconds` that the server asks to wait, if any."""
        super().__init__(cause)
        self.seconds = seconds


class Backoff:
    """Exponential backoff that fails after MAX_ATTEMPTS consecutive failures without progress."""

    def __init__(self, service: Service) -> None:
        """Start a backoff for requests to `service`."""
        self._service_name = service.name
        self._failure_count = 0
        self._max_progress = 0

    def wait(self, error: RetryError, progress: int = 0) -> None:
        """Sleep after `error`, or raise UnavailableError. A new maximum of `progress` resets the failure count."""
        self._failure_count = 1 if progress > self._max_progress else self._failure_count + 1
        self._max_progress = max(progress, self._max_progress)
        seconds = error.seconds or 2**self._failure_count
        if self._failure_count >= MAX_ATTEMPTS:
            raise UnavailableError(f"{self._service_name} {error}, {MAX_ATTEMPTS} times in a row") from None
        if seconds > MAX_WAIT_SECONDS:
            raise UnavailableError(f"{self._service_name} {error}, and asks for a pause of {seconds / 60:,.0f} minutes")
        _log.warning(f"{self._service_name} {error}. Waiting {seconds:.0f} seconds before trying again.")
        sleep(seconds)


class Client:
    """An HTTP client for one service."""

    def __init__(self, service: Service, http: httpx.Client) -> None:
        """Wrap `http`, which is configured for `service`."""
        self.service = service
        self._http = http
        self._has_connected = False
        self.has_token = "Authorization" in http.headers

    def call_with_retries[Result](
        self, attempt: Callable[[], Result], get_progress: Callable[[], int] = lambda: 0
    ) -> Result:
        """Call `attempt` until it raises no RetryError. An increase in `get_progress()` resets the backoff."""
        backoff = Backoff(self.service)
        while True:
            try:
                return attempt()
            except RetryError as error:
                backoff.wait(error, get_progress())

    def fetch_parsed[Result](
        self, path: str, parse: Callable[[httpx.Response], Result], headers: Mapping[str, str] = {}
    ) -> Result:
        """Fetch `path` with `headers` into memory, with retries, and return the result of `parse`.

        `parse` raises RetryError for a truncated response.
        """

        def fetch_once() -> Result:
            with self.get(path, headers) as response:
                self.reject_html(response.read())
                return parse(response)

        return self.call_with_retries(fetch_once)

    @contextmanager
    def get(
        self, path: str, headers: Mapping[str, str] = {}, params: Mapping[str, Any] | None = None
    ) -> Iterator[httpx.Response]:
        """Send one GET for `path` with `headers` and `params`, and yield the response with its body unread.

        The status is a success, or a 304 or 416 that `headers` made possible.
        """
        try:
            request = self._http.build_request("GET", path, headers=headers, params=params)
            with closing(self._send(request)) as response:
                self._check_status(response, path)
                yield response
        except httpx.RequestError as error:
            # The original message is omitted, because it can quote the request's headers.
            if self._has_connected or not isinstance(
                error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError
            ):
                raise RetryError from None
            cause = f"{self.service.name} cannot be reached at {self._http.base_url.host}"
            raise UnavailableError(cause, "Check the connection, and any proxy or certificate settings.") from None

    def reject_html(self, head: bytes) -> None:
        """Raise UnavailableError if `head` starts like HTML, which no downloaded format does."""
        if head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
            cause = f"{self.service.name} answered with a web page instead of data"
            raise UnavailableError(cause, "Check whether the network wants a login, or try later.")

    def create_format_error(self) -> HalfmoveError:
        """Return the error for a response in an unknown format."""
        advice = f"Check {self.service.url_variable} if it is set, or download the games by hand."
        return HalfmoveError(f"{self.service.name} answered in a form that halfmove does not know. {advice}")

    def _send(self, request: httpx.Request) -> httpx.Response:
        """Send `request`, following only redirects to the same origin, and return the streaming response."""
        for _ in range(_MAX_REDIRECTS):
            response = self._http.send(request, stream=True)
            self._has_connected = True
            if response.next_request is None:
                return response
            response.close()
            request = response.next_request
            if (request.url.scheme, request.url.netloc) != (response.url.scheme, response.url.netloc):
                cause = f"{self.service.name} redirects to another address, {request.url.netloc.decode()[:100]!r}"
                raise UnavailableError(cause, f"If you trust it, set {self.service.url_variable} to it.")
        raise UnavailableError(f"{self.service.name} redirects in circles")

    def _check_status(self, response: httpx.Response, path: str) -> None:
        """Raise the error that corresponds to the status of `response` for `path`, unless it is acceptable."""
        status = response.status_code
        service = self.service
        request_headers = response.request.headers
        if (
            response.is_success
            or (status == 304 and "If-None-Match" in request_headers)
            or (status == 416 and "Range" in request_headers)
        ):
            return
        if status in (404, 410):
            is_html = "html" in response.headers.get("Content-Type", "")
            raise NotFoundError(service, path, is_permanent=status == 410, is_html=is_html)
        if status == 429:
            raise RetryError("has had too many requests (429)", max(RATE_LIMIT_SECONDS, _parse_retry_after(response)))
        if response.is_server_error:
            raise RetryError(f"had an error ({status})", _parse_retry_after(response))
        if status == 401 and self.has_token:
            raise HalfmoveError(f"{service.name} refused the token (401). Renew {service.token_variable}, or unset it.")
        advice = "Try later, or from another network."
        if status == 403 and not os.environ.get(_CONTACT_VARIABLE):
            advice = f"It may want to know who asks: set {_CONTACT_VARIABLE} to your email address, or try later."
        raise UnavailableError(f"{service.name} refused the request ({status})", advice)


@contextmanager
def open_client(service: Service) -> Iterator[Client]:
    """Yield a client for `service`, holding the lock that serializes its requests and downloads across processes."""
    headers = {"User-Agent": _build_user_agent(), **_build_authorization_header(service)}
    try:
        http = httpx.Client(base_url=_get_base_url(service), headers=headers, timeout=_TIMEOUT)
    except ImportError, ValueError, httpx.InvalidURL:
        raise HalfmoveError("The proxy settings cannot be used. Set HTTPS_PROXY to an http:// address.") from None
    lock = filelock.FileLock(get_lock_path(service.url_variable.lower()))
    try:
        acquired_lock = lock.acquire(blocking=False)
    except filelock.Timeout:
        _log.info(f"{service.name} is being asked by another halfmove. Waiting for it to finish.")
        acquired_lock = lock.acquire()
    with acquired_lock, http:
        yield Client(service, http)


def parse_json_object(text: bytes) -> dict[str, Any]:
    """Parse `text` as a JSON object, or raise RetryError, since the response may be truncated."""
    try:
        parsed = json.loads(text)
    except ValueError, RecursionError:
        parsed = None
    if not isinstance(parsed, dict):
        raise RetryError("sent JSON that is cut short or damaged")
    return parsed


def _get_base_url(service: Service) -> httpx.URL:
    """Return the base URL of `service`, from its environment variable if that is set."""
    with suppress(httpx.InvalidURL):
        url = httpx.URL(os.environ.get(service.url_variable) or service.url)
        if url.scheme in ("http", "https") and url.host:
            return url
    raise HalfmoveError(f"{service.url_variable} is not a web address. Set it to one like {service.url}, or unset it.")


def _build_user_agent() -> str:
    """Return the User-Agent header, with the user's contact address if set, which chess.com requests."""
    contact = os.environ.get(_CONTACT_VARIABLE, "").strip()
    if not re.fullmatch(r"[ -'*-~]{0,200}", contact):
        raise HalfmoveError(
            f"{_CONTACT_VARIABLE} takes up to 200 ASCII characters, without parentheses. Give an email address."
        )
    return f"halfmove/{VERSION} (a command-line tool for chess statistics{contact and f'; contact: {contact}'})"


def _build_authorization_header(service: Service) -> dict[str, str]:
    """Return the header with the user's token, or none if requests go to any origin but that of `service.url`."""
    url = _get_base_url(service)
    official_url = httpx.URL(service.url)
    if not service.token_variable or (url.scheme, url.netloc) != (official_url.scheme, official_url.netloc):
        return {}
    token = os.environ.get(service.token_variable, "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise HalfmoveError(f"{service.token_variable} holds characters that no token has. Copy it again, or unset it.")
    return {"Authorization": f"Bearer {token}"} if token else {}


def _parse_retry_after(response: httpx.Response) -> float:
    """Return the seconds that the Retry-After header of `response` requests, or 0."""
    value = response.headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]{1,9}", value):
        return int(value)
    with suppress(ValueError, OverflowError):
        return max(0, email.utils.parsedate_to_datetime(value).timestamp() - time.time())
    return 0
