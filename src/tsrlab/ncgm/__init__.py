"""NCGM: a graph network that tells which words share a cell, a row or a column."""
