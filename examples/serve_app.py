"""Ray Serve: two composed deployments. They go on answering after the job, at the cluster's `serve_address`."""

import os

from ray import serve


@serve.deployment(ray_actor_options={"num_cpus": 0.5})
class Greeter:
    def greet(self) -> str:
        return f"Hello from {os.environ['VIRTUAL_CLUSTER_ID']}"


@serve.deployment(ray_actor_options={"num_cpus": 0.5})
class Ingress:
    def __init__(self, greeter: serve.handle.DeploymentHandle) -> None:
        self._greeter = greeter

    async def __call__(self, _request: object = None) -> str:
        return await self._greeter.greet.remote()


app = Ingress.bind(Greeter.bind())

if __name__ == "__main__":
    print(serve.run(app).remote().result())
