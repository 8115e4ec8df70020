"""Homophily measures, and the selection and fusion of representations."""
