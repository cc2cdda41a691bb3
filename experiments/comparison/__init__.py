"""The parts of `tsrlab compare`. None of them loads torch."""
