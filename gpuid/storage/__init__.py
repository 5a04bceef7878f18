"""Results and checkpoints on disk, in one versioned .npz format (see docs/storage.md)."""

from gpuid.storage.archive import atomic_write
from gpuid.storage.checkpoint import Checkpoint
from gpuid.storage.objects import load, save_object

__all__ = ["Checkpoint", "atomic_write", "load", "save_object"]
