"""Timings against peers, and measurements that are too slow for the tests."""
