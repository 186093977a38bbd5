"""A kernel and its launch as a loop nest: its analyses, its scheduling primitives, and its printer."""
