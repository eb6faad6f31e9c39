"""The check that every saved file passes before it is opened."""

from typing import NamedTuple

from fieldsteps.errors import InputError


class SavedFormat(NamedTuple):
    """A kind of file that one run writes for a later one."""

    #: What the file calls its own format.
    name: str
    #: The version that this release writes. It reads every earlier one too.
    version: int
    #: The file as users know it, such as "the model.npz of a divides run".
    description: str

    def check(self, name: object, version: object) -> int:
        """Refuse a foreign or newer file, and return its version. Call it inside ``reading``."""
        if name != self.name or type(version) is not int or version < 1:
            raise self.foreign()
        if version > self.version:
            raise InputError(
                f"it has the newer format version {version}, and this release reads up to "
                f"{self.version}. Upgrade fieldsteps"
            )
        return version

    def foreign(self) -> InputError:
        return InputError(f"it is not {self.description}")
