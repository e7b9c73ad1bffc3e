"""FOFE models inside other libraries."""
