"""From a launch site, a spec and a comment to a launch at any size."""
