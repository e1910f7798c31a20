"""The virtual machine: one kernel that evaluates any stratum, a chunk of rows at a time."""
