"""Starting, watching and ending processes and background threads."""
