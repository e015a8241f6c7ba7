"""Settings that say what a dataset is."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from semibench.common.errors import UserError
from semibench.study.settings import ONE_OR_MANY, Name, Settings
from semibench.study.settings.reader_layouts import ArrayLayout, FileLayout, PartName, TableLayout
from semibench.study.settings.remote_file import Download

Modality = Literal["image", "text", "audio", "features"]

# The modalities that each built-in reader takes.
READERS: dict[str, tuple[Modality, ...]] = {
    "folder": ("image", "text", "audio"),
    "table": ("image", "text", "audio", "features"),
    "files": ("image", "text", "audio"),
    "arrays": ("image",),
    "imagenet": ("image",),
    "usb": ("text", "audio"),
    "digits": ("image",),
    "two_moons": ("features",),
}
PACKAGED = ("digits", "two_moons")
ONLY_FOR: dict[str, Modality] = {
    "image_size": "image",
    "compress": "image",
    "substitute": "text",
    "training_tail": "text",
    "clip_seconds": "audio",
}


class DatasetSpec(Settings):
    name: Name
    version: PositiveInt = 1
    modality: Modality
    reader: str
    downloads: tuple[Download, ...] = ()
    path: str | None = None
    table: Annotated[tuple[TableLayout, ...], ONE_OR_MANY] = ()
    files: FileLayout | None = None
    arrays: ArrayLayout | None = None
    classes: tuple[str, ...] | None = None
    # For labels that are stored as numbers: the lowest, and the names in the order of the numbers.
    # Those are `classes`, unless a list, `file`, `file:column` or `pickle:key` gives them.
    first_label: int | None = None
    label_names: tuple[str, ...] | str | None = None
    # How many examples the reader must find.
    expected: dict[PartName, NonNegativeInt] | None = None
    # How many of each class to keep. Validation examples come from `train` if there are none.
    sample: dict[PartName, NonNegativeInt] | None = None
    image_size: Annotated[int, Field(ge=4)] | None = None
    # Store JPEG files whose shorter side is `image_size`, instead of pixels.
    compress: bool = False
    substitute: dict[Annotated[str, Field(min_length=1)], str] = Field(default_factory=dict)
    # Keep only this many characters from the end of each training text.
    training_tail: PositiveInt | None = None
    # Cut each recording into clips of this length.
    clip_seconds: Annotated[float, Field(ge=0.1)] | None = None
    # Planning replaces the path of local data by this digest, so ids survive moving the data.
    content: str | None = None
    # The digest of the plug-in that defines the reader.
    plugin: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _default_table(cls, values: Any) -> Any:
        is_bare = isinstance(values, dict) and values.get("reader") == "table"
        return values | {"table": values.get("table") or {}} if is_bare else values

    @model_validator(mode="after")
    def _check_reader(self) -> Self:
        if self.reader in READERS:
            if self.modality not in READERS[self.reader]:
                raise UserError(f"the {self.reader} reader takes {', '.join(READERS[self.reader])}")
            if self.reader not in PACKAGED and not (self.path or self.downloads or self.content):
                raise UserError("give the data's `path`, or its `downloads`")
        for section in ("table", "files", "arrays"):
            if (self.reader == section) != bool(getattr(self, section)):
                raise UserError(f"`reader: {section}` and a `{section}` section go together")
        for table in self.table:
            if table.input[1:] and self.modality in ("image", "audio"):
                raise UserError("only text and features take several input columns")
            if table.back_translations and not (self.modality == "text" and table.input):
                raise UserError("`back_translations` need the column of texts as their `input`")
        if self.table[1:] and self.modality == "features":
            raise UserError("features take one `table` section; name the files train, val and test")
        return self

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        for key, modality in ONLY_FOR.items():
            if getattr(self, key) and self.modality != modality:
                raise UserError(f"`{key}` is only for {modality} data")
        if self.classes and len(set(self.classes)) < len(self.classes):
            raise UserError("`classes` names a class twice")
        if self.first_label is not None and not (self.label_names or self.classes):
            raise UserError("`first_label` needs `classes` or `label_names`")
        if self.label_names and self.first_label is None:
            raise UserError("`label_names` needs the `first_label`")
        if self.compress and not self.image_size:
            raise UserError("`compress` needs an `image_size`")
        return self

    @property
    def key(self) -> str:
        return f"{self.name}-{self.id}"

    @property
    def has_back_translations(self) -> bool:
        return self.reader == "usb" or any(table.back_translations for table in self.table)
