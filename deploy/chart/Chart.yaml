apiVersion: v2
name: rayplex
description: Share Ray between many teams. KubeRay's operator is installed apart from this chart.
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.25.0-0"
