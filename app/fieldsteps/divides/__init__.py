"""Divide clustering: groups of similar catchments, found through a self-organizing map."""

from typing import TYPE_CHECKING

from fieldsteps.lazy import lazy_names

if TYPE_CHECKING:
    from fieldsteps.divides.engine.som_estimator import SelfOrganizingMap

__all__ = ["SelfOrganizingMap"]
__getattr__ = lazy_names(__name__, {"SelfOrganizingMap": "engine.som_estimator"})
