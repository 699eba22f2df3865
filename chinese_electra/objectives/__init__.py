"""Masking, one file for each pretraining objective, and the registry that names them. Private."""
