"""Measurements that outlive a process."""
