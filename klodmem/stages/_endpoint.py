"""Posts JSON to the one server that the user named."""

import http.client
import json
import os
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from klodmem.stages._options import Options
from klodmem.stages._runner import RateLimitError

# Servers have no status code for this: llama.cpp answers 500 or 400, and others 400 or 413.
_TOO_LONG = re.compile(
    r"too (large|long)|larger than|exceeds? .*(context|length)|maximum context|less than \d+ tok"
)


class ReplyError(RuntimeError):
    """The server answered, but not with what was asked for."""


class TooLongError(ReplyError):
    """The server refused the input for its size."""


class Server:
    """The `url`, `api_key_env` and `timeout` keys, as something to post to.

    This uses http.client because it neither reads proxy variables nor follows redirects:
    transcript text goes to the host in `url` and to no other.
    """

    def __init__(self, options: Options, default_url: str) -> None:
        url = options.text("url", default_url).strip()
        accepted = f"an http or https address such as {default_url}"
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            port = parts.port
        except ValueError:
            raise options.refusal("url", accepted) from None
        if "@" in parts.netloc:
            raise ValueError("url must not hold a user name or password; use api_key_env")
        if (
            parts.scheme not in ("http", "https")
            or not parts.hostname
            or not re.fullmatch("[!-~]+", url)
        ):
            raise options.refusal("url", accepted)
        self._secure = parts.scheme == "https"
        self._host = parts.hostname
        self._port = port if port is not None else 443 if self._secure else 80
        self._query = f"?{parts.query}" if parts.query else ""
        self.origin = f"{parts.scheme}://{parts.netloc}"
        self.path = parts.path.rstrip("/")

        self._resting_until = 0.0
        self._timeout = options.seconds("timeout", 60)
        self._key_variable = options.text("api_key_env")
        if not re.fullmatch(r"([A-Za-z_]\w*)?", self._key_variable):
            # The value is left out, since the likely mistake is a pasted key.
            raise ValueError(
                "api_key_env must be the name of an environment variable, not the key itself"
            )

    def post(self, path: str, body: dict[str, object]) -> Any:
        """Return the decoded reply. Raise ReplyError for a refusal and ConnectionError for no reply."""
        url = self.origin + path
        self._heed_rest()
        key = self._key()
        headers = {"Content-Type": "application/json", "User-Agent": "klodmem"}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        # A lone surrogate becomes "?": as a \u escape, strict parsers would reject the whole batch.
        payload = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        connect = http.client.HTTPSConnection if self._secure else http.client.HTTPConnection
        connection = connect(self._host, self._port, timeout=self._timeout)
        try:
            connection.request("POST", path + self._query, payload, headers)
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        except TimeoutError as error:
            raise ConnectionError(
                f"{url} did not answer in {self._timeout:g} s; raise timeout"
            ) from error
        except (OSError, http.client.HTTPException) as error:
            raise ConnectionError(
                f"cannot reach {url} ({error}); start the server or correct url"
            ) from error
        finally:
            connection.close()

        if response.status in (429, 503) and (
            seconds := _seconds_in(response.getheader("Retry-After", ""))
        ):
            self._resting_until = time.monotonic() + seconds
            self._heed_rest()
        if 300 <= response.status < 400:
            raise ReplyError(
                f"{url} answered with a redirect, which is not followed; set url to its target"
            )
        if response.status != 200:
            detail = " ".join((text.replace(key, "[key]") if key else text).split())
            too_long = response.status == 413 or (
                response.status != 429 and _TOO_LONG.search(detail)
            )
            raise (TooLongError if too_long else ReplyError)(
                f"{url} answered {response.status}: {detail[:200]}"
            )
        try:
            return json.loads(text)
        except ValueError:
            raise ReplyError(f"{url} did not answer with JSON; check url") from None

    def _heed_rest(self) -> None:
        if (left := self._resting_until - time.monotonic()) > 0:
            raise RateLimitError(f"{self.origin} has asked for a pause of {left:.0f} s", left)

    def _key(self) -> str:
        if not self._key_variable:
            return ""
        key = os.environ.get(self._key_variable, "").strip()
        if not re.fullmatch("[!-~]+", key):
            raise RuntimeError(
                "the environment variable that api_key_env names is not set to a usable key"
            )
        return key


def _seconds_in(retry_after: str) -> float:
    """That header holds a number of seconds or a date. 0 if it is neither."""
    with suppress(ValueError):
        return max(int(retry_after), 1)
    with suppress(ValueError):
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 1)
    return 0
