"""Tests of replicas, on real processes in network namespaces."""
