"""Applying rules to queries, and combining the rules that fire."""
