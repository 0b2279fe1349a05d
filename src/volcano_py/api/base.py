"""What every model shares: camelCase on the wire, metadata, and marks for the CRD generator."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

Json: TypeAlias = dict[str, Any]
Count: TypeAlias = Annotated[int, Field(ge=0, le=2**31 - 1, json_schema_extra={"format": "int32"})]
Name: TypeAlias = Annotated[str, Field(max_length=253)]
Timestamp: TypeAlias = Annotated[str, Field(json_schema_extra={"format": "date-time"})]

STORED_DEFAULT = "x-stored-default"
VALID_NAME = re.compile(r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")


class Model(BaseModel):
    """A slice of an object. Unknown fields are ignored, so never write a core kind back whole."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, frozen=True)

    def wire(self) -> Json:
        """The fields that were given, as the API server spells them."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)


def stored(default: Any, **field: Any) -> Any:
    """A field whose default the API server fills in. Other defaults apply only when we read."""
    return Field(default, json_schema_extra={STORED_DEFAULT: True}, **field)


def rules(*cel_and_message: tuple[str, str]) -> ConfigDict:
    """Model config that puts CEL rules in the schema, where they hold while we are down."""
    checks: list[Any] = [{"rule": rule, "message": message} for rule, message in cel_and_message]
    return ConfigDict(json_schema_extra={"x-kubernetes-validations": checks})


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def read_time(text: str | None) -> float | None:
    """Seconds since 1970, or None if the text is no RFC 3339 time. One with no zone is in UTC."""
    try:
        moment = datetime.fromisoformat((text or "").strip().upper())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def object_key(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def split_key(key: str) -> tuple[str, str]:
    """Give the namespace, empty for a cluster-scoped object, and the name."""
    namespace, _, name = key.rpartition("/")
    return namespace, name


class OwnerReference(Model):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False
    block_owner_deletion: bool = False


class Metadata(Model):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)

    @property
    def created(self) -> float:
        return self.creation_timestamp.timestamp() if self.creation_timestamp else 0.0

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Object(Model):
    metadata: Metadata
