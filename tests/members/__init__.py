"""Tests of brokers with several members, on real processes."""
