"""Child processes that can be killed, for work that may crash, hang or hold a device."""
