"""Settings: arguments first, then CITEWELL_* variables, then citewell.toml in the current directory."""

import re
import shlex
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from platformdirs import user_cache_path
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from citewell.core.errors import CitewellError, format_validation_errors
from citewell.core.files import compute_digest, read_utf8
from citewell.core.messages import Language
from citewell.core.time_zones import parse_time_zone

HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
EmailAddress = Annotated[str, Field(pattern=r"^[A-Za-z0-9._%+'=-]+@[A-Za-z0-9.-]+$")]
# Tokens and sessions cross these addresses, so plain HTTP is allowed only on loopback.
_SECURE_ORIGIN = r"^(https://[^/@?#\s]+|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?)"


class SettingsTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class OpenIdSettings(SettingsTable):
    issuer: str = Field(pattern=_SECURE_ORIGIN + r"(/[^?#\s]*)?$")
    client_id: str = Field(min_length=1)
    client_secret: SecretStr = Field(min_length=20)  # it also signs the sessions, so it must not be guessable
    public_url: str = Field(pattern=_SECURE_ORIGIN + "/?$")
    groups_claim: str = "groups"
    scopes: list[str] = ["profile", "email"]
    session_hours: float = Field(8, gt=0, le=24 * 30)


class ProxySettings(SettingsTable):
    """No header is trusted by default: the client controls any header that the proxy does not overwrite."""

    addresses: list[IPvAnyNetwork] = Field(min_length=1)
    user_header: HeaderName
    groups_header: HeaderName | None = None
    separator: str = Field(",", min_length=1)

    @field_validator("addresses")
    @classmethod
    def _reject_wildcard_network(cls, addresses: list[IPvAnyNetwork]) -> list[IPvAnyNetwork]:
        if any(network.prefixlen == 0 for network in addresses):
            raise ValueError("give the proxy's own addresses, not every address")
        return addresses


class AccessSettings(SettingsTable):
    paths: dict[str, list[str]] | None = None  # None keeps the stored rules, so a missing file widens no access
    curators: list[str] = []
    requests_per_minute: int = Field(default=600, ge=1)
    oidc: OpenIdSettings | None = None
    proxy: ProxySettings | None = None

    def has_curator_group(self, groups: Collection[str]) -> bool:
        return any(group in groups for group in self.curators)


class SlackSettings(SettingsTable):
    bot_token: SecretStr
    app_token: SecretStr
    groups: dict[str, list[str]] = {}  # group name: the member ids that have the group in direct messages
    api_url: str = Field("https://slack.com/api/", pattern=_SECURE_ORIGIN + r"(/\S*)?/$")


class EmailSettings(SettingsTable):
    host: str = Field(pattern=r"^[A-Za-z0-9._:-]+$")
    port: int | None = Field(None, ge=1, le=65535)  # by default, the standard port for `security`
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: str | None = None
    password: SecretStr | None = None
    sender: EmailAddress
    recipients: list[EmailAddress] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_credentials(self) -> Self:
        if bool(self.username) != bool(self.password):
            raise ValueError("give both username and password, or neither")
        if self.password and self.security == "none":
            raise ValueError('a password needs security = "starttls" or "tls"')
        if self.password and not f"{self.username}{self.password.get_secret_value()}".isascii():
            raise ValueError("username and password must be ASCII")
        return self


class AlertSettings(SettingsTable):
    webhook_url: SecretStr | None = None
    email: EmailSettings | None = None
    language: Language = "en"

    @field_validator("webhook_url")
    @classmethod
    def _validate_webhook_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not re.fullmatch(_SECURE_ORIGIN + r"(/[!-~]*)?", url.get_secret_value()):
            raise ValueError("give an https:// URL without credentials or spaces; http:// is only for loopback")
        return url


SETTINGS_FILE = Path("citewell.toml")
DEFAULT_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEFAULT_RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"


class LanguageModelSettings(BaseModel):
    """A chat server's `url` and `model`, or a `command`. A bare string is a command."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    url: str | None = Field(default=None, pattern="^https?://[^/@]+(/|$)")
    command: str | None = None
    model: str | None = None
    key: SecretStr | None = None
    timeout: float = Field(default=60, gt=0)
    concurrency: int = Field(default=4, ge=1, le=64)
    max_tokens: int = Field(default=4000, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _parse_command_string(cls, value: Any) -> Any:
        return {"command": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _validate_target(self) -> Self:
        if bool(self.url) == bool(shlex.split(self.command or "")) or (self.url and not self.model):
            raise ValueError("give either a url and a model, or a command")
        if self.key and not re.fullmatch(r"[!-~]*", self.key.get_secret_value()):
            raise ValueError("the key has a space or a character that is not ASCII")
        return self

    @property
    def identity(self) -> str:
        return f"{self.url or self.command} {self.model}"


RoleSettings = Annotated[LanguageModelSettings | None, NoDecode]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CITEWELL_", env_nested_delimiter="__", env_ignore_empty=True, frozen=True, extra="forbid"
    )

    home: Path = Path(".citewell")
    embedder: str = Field(DEFAULT_EMBEDDER, min_length=1)
    reranker: str = Field(DEFAULT_RERANKER, min_length=1)
    model_store: Path = user_cache_path("citewell") / "models"
    writer: RoleSettings = None
    judge: RoleSettings = None
    generator: RoleSettings = None
    scorer: RoleSettings = None
    reviser: RoleSettings = None
    exclude: list[str] = []
    index_url: SecretStr | None = None
    index_key: SecretStr | None = None
    index_ca: FilePath | None = None
    redis_url: SecretStr | None = None
    namespace: str | None = Field(None, pattern="^[a-z0-9][a-z0-9_]{0,62}$")
    embedder_key: SecretStr | None = None
    reranker_key: SecretStr | None = None
    provider: str = "CPUExecutionProvider"
    log_days: float = Field(90, gt=0)
    access: AccessSettings = AccessSettings()
    slack: SlackSettings | None = None
    alerts: AlertSettings = AlertSettings()
    time_zone: str | None = None  # None keeps the workspace's
    min_score: float = Field(0.85, gt=0, le=1)

    def get_roles(self) -> dict[str, LanguageModelSettings]:
        """The configured language models by role. The writer is the fallback for the generator and the judge."""
        generator = self.generator or self.writer
        roles = {"writer": self.writer, "generator": generator, "judge": self.judge or self.writer or generator}
        roles |= {"scorer": self.scorer, "reviser": self.reviser}
        return {role: model for role, model in roles.items() if model}

    def compute_reply_digest(self) -> str:
        """A digest of the settings that a reply depends on."""
        roles = self.get_roles()
        models = [roles[role].identity for role in ("writer", "judge")] if self.writer else []
        return compute_digest(self.embedder, self.reranker, str(self.min_score), *models)

    @field_validator("home", "model_store")
    @classmethod
    def _make_absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @field_validator("time_zone")
    @classmethod
    def _validate_time_zone(cls, name: str | None) -> str | None:
        if name is not None:
            parse_time_zone(name)
        return name

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[Any, ...]:
        file_settings = tomllib.loads(read_utf8(SETTINGS_FILE)) if SETTINGS_FILE.exists() else {}
        return init_settings, env_settings, InitSettingsSource(settings_cls, file_settings)


def load_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        raise CitewellError(
            f"Invalid settings: {format_validation_errors(error.errors())}"
        ) from None  # the values may be keys
    except tomllib.TOMLDecodeError as error:
        raise CitewellError(f"{SETTINGS_FILE} cannot be read: {error}") from error
    except SettingsError as error:
        raise CitewellError(f"Invalid settings: {error}") from error
