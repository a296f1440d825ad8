apiVersion: v2
name: rayplex
description: Share Ray between many teams. KubeRay's operator is installed apart from this chart.
version: 0.1.0
appVersion: "0.1.0"
