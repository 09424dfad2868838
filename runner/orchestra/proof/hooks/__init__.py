"""Files that are copied into a sandbox, where they switch on per-test reports and coverage."""
