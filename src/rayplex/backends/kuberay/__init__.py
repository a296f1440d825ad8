"""Clusters, runs and services on Kubernetes, where KubeRay's operator runs the pods."""
