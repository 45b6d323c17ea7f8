"""`finesse inspect`: profiles an export, and drafts the settings with which a job reads it."""
