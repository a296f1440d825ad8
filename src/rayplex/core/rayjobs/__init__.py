"""A task's RayJob configuration: the fields of KubeRay's RayJob that users may set, on any backend."""
