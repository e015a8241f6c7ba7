"""Settings that say where a file comes from and how to recognise it."""

from pathlib import PurePosixPath
from typing import Annotated, Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, FieldSerializationInfo, PositiveInt, field_serializer, model_validator

from semibench.common.errors import UserError
from semibench.study.settings import ONE_OR_MANY, Name, Settings

# With this as its `context`, `model_dump` drops passwords and tokens from addresses.
FOR_SHARING = "sharing"


def public_address(url: str) -> str:
    """Without the parts that can hold a password or a token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class RemoteFile(Settings):
    """A file to download. It is accepted if it matches any of the checksums."""

    url: str | None = None
    # By default, the last part of the address.
    file: Name | None = None
    sha256: Annotated[tuple[Annotated[str, Field(pattern="^[0-9a-f]{64}$")], ...], ONE_OR_MANY] = ()
    md5: Annotated[tuple[Annotated[str, Field(pattern="^[0-9a-f]{32}$")], ...], ONE_OR_MANY] = ()
    size: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        if self.file_name in ("", ".."):
            raise UserError("give a `url` that ends in a file's name, or name the `file`")
        return self

    @field_serializer("url")
    def _shown(self, url: str | None, info: FieldSerializationInfo) -> str | None:
        return public_address(url) if url and info.context == FOR_SHARING else url

    @property
    def file_name(self) -> str:
        return self.file or PurePosixPath(unquote(urlsplit(self.url or "").path)).name

    @property
    def has_checksum(self) -> bool:
        return bool(self.sha256 or self.md5)


class Download(RemoteFile):
    # Other files with the same content. One without a checksum must match this file's.
    mirrors: tuple[RemoteFile, ...] = ()
    # How to get a file that cannot be fetched without a login.
    manual: str | None = None
    into: Name | None = None
    unpack: bool = True

    @property
    def editions(self) -> list[RemoteFile]:
        own = {"sha256": self.sha256, "md5": self.md5, "size": self.size}
        return [self, *(m if m.has_checksum else m.replace(**own) for m in self.mirrors)]

    def identity(self) -> Any:
        """A file that has moved, or gained a mirror, gives the same runs."""
        return [[*self.sha256, *self.md5] or self.url, self.file_name, self.into, self.unpack]
