# SPDX-License-Identifier: BSD-3-Clause
"""Mail, chat and webhooks, through Apprise."""

import logging
import re
import smtplib
import ssl
import sys

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType

from ..errors import Failure
from .messages import Message
from .settings import Given

# What makes a tag, a link or a mention in HTML or in some chat's Markdown. Apprise escapes for
# only some services, and each has its own rules, so these are spelled out for all.
_MARKUP = re.compile(r"[<>\[\]&@`*~|]|:(?=//)")
_HTTP_STATUS = re.compile(r"\berror=([1-5]\d\d)\b")


class Service:
    def __init__(self, url: Given, number: int) -> None:
        # Apprise logs parts of URLs.
        logging.getLogger("apprise").disabled = True
        # With no addresses of images, a chat fetches nothing from Apprise's site.
        asset = AppriseAsset(
            app_id="timekits", app_desc="timekits watch", image_url_mask="", image_url_logo=""
        )
        try:
            service = Apprise.instantiate(_with_plain_mail(url.text), asset=asset)
        except Exception:
            # Some of its parsers raise, with the URL in the text.
            service = None
        if service is None:
            raise Failure(f"{url.origin}: Apprise cannot use this URL. {_advice(url.text)}")
        self.name = f"{url.text.partition(':')[0].strip().lower()}-{number}"
        self.identity = f"notify {url.text}"
        self._cause = _Cause()
        service.logger = logging.Logger(self.name, logging.DEBUG)
        service.logger.addHandler(self._cause)
        self._apprise = Apprise(service, asset=asset)

    def send(self, message: Message) -> None:
        self._cause.text = None
        if not self._apprise.notify(
            title=_inert(message.title),
            body=_inert(message.text),
            notify_type=getattr(NotifyType, message.severity.upper()),
            body_format=NotifyFormat.TEXT,
        ):
            raise Failure(self._cause.text or "the service did not take the message")


class _Cause(logging.Handler):
    """Apprise says why it failed only in its log. This takes from there what cannot be secret."""

    text: str | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            return
        if error := sys.exception():
            self.text = _explain(error)
        elif status := _HTTP_STATUS.search(record.getMessage()):
            self.text = f"it answered with HTTP status {status[1]}"


def _explain(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    if isinstance(error, smtplib.SMTPResponseException):
        return f"it answered with SMTP code {error.smtp_code}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason})"
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    return getattr(error, "strerror", None) or type(error).__name__


def _with_plain_mail(url: str) -> str:
    """In HTML, Apprise makes each space a no-break one, so a command could not be pasted."""
    if not url.lower().startswith("mailto") or re.search("[?&]format=", url):
        return url
    return f"{url}{'&' if '?' in url else '?'}format=text"


def _inert(text: str) -> str:
    return _MARKUP.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def _advice(url: str) -> str:
    if url.lower().startswith(("http://", "https://")):
        return "For a webhook, write json:// in place of http://, or jsons:// in place of https://"
    return "Examples: mailtos://USER:PASSWORD@HOST?to=ADDRESS and jsons://HOST/PATH"
