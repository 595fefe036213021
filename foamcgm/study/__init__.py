"""Settings, store and campaigns: the one layer that knows both files and mathematics."""

from foamcgm.study.study import Study

__all__ = ["Study"]
