"""Mechanical rewrites, one file a technique, and the splicing of a model's answer into the file."""
