"""The settings of the service. They may hold secrets, so no recording stores them."""

import base64
import os
import re
from collections.abc import Mapping
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from torquewatch.config.section import Section
from torquewatch.errors import InputError
from torquewatch.records import EventKind

DEFAULT_PORT = 7410
TOKEN_VARIABLE = "TORQUEWATCH_TOKEN"
KEY_BYTES = range(24, 65)
MAKE_SECRET = "Make one with: echo whsec_$(head -c 32 /dev/urandom | base64)"


class ServiceSettings(Section, frozen=True, kw_only=True):
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = DEFAULT_PORT
    tls_certificate: str | None = None
    tls_key: str | None = None


class PlcSettings(Section, frozen=True, kw_only=True):
    """Where a PLC finds the Modbus TCP server. Modbus has no passwords, so writing is opt-in."""

    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] = 5020
    allow_writes: bool = False


class BlackBoxSettings(Section, frozen=True, kw_only=True):
    before_s: Annotated[float, Meta(ge=1, le=30)] = 5.0
    after_s: Annotated[float, Meta(ge=0.5, le=10)] = 3.0
    max_mb: Annotated[float, Meta(ge=1, le=1e7)] = 500.0


class WebhookSettings(Section, frozen=True, kw_only=True):
    url: str
    format: Literal["standard", "slack"] = "standard"
    secret: str | None = None
    secret_env: str | None = None
    kinds: tuple[EventKind, ...] = tuple(EventKind)


def signing_key(name: str, webhook: WebhookSettings) -> bytes | None:
    """Slack does not check signatures, so its format may go without."""
    place, secret = f"webhooks.{name}.secret", webhook.secret
    if webhook.secret_env and not (secret := os.environ.get(webhook.secret_env)):
        raise InputError(f"{place}_env", f"{webhook.secret_env} is not set", "Export the secret")
    if secret is None:
        if webhook.format == "slack":
            return None
        raise InputError(place, "it is missing, and so is secret_env", MAKE_SECRET)
    try:
        key = base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) not in KEY_BYTES:
        raise InputError(place, "it is not whsec_ and 24 to 64 bytes in base64", MAKE_SECRET)
    return key


def check_serving(service: ServiceSettings, webhooks: Mapping[str, WebhookSettings]) -> None:
    if not re.fullmatch("[!-~]*", os.environ.get(TOKEN_VARIABLE, "")):
        raise InputError(TOKEN_VARIABLE, "a header cannot carry it", "Use ASCII without spaces")
    if service.tls_certificate or service.tls_key:
        import ssl  # It takes 2 MB, which a watcher without TLS is spared.

        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(service.tls_certificate or "", service.tls_key, password="")
        except OSError as error:
            raise InputError(
                "service.tls_certificate",
                f"it cannot be used with service.tls_key ({error.strerror})",
                "Give a PEM certificate and its key, readable and without a password",
            ) from error
    for name, webhook in webhooks.items():
        if not _is_http(webhook.url):
            raise InputError(f"webhooks.{name}.url", "it is no HTTP address", "Write https://HOST/")
        signing_key(name, webhook)


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
    except ValueError:
        return False
