"""What the cluster suite and the scale benchmark drive a cluster with."""

from rig.flow import Flow
from rig.kubernetes import ROOT, SLOW_S, CommandError, Kubernetes
from rig.load import Load
from rig.namespace import Namespace
from rig.release import Release

__all__ = ["ROOT", "SLOW_S", "CommandError", "Flow", "Kubernetes", "Load", "Namespace", "Release"]
