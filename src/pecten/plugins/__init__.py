"""Packages of foreign functions, predicates and attributes, with their command-line options."""
