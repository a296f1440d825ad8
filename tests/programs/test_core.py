import ray

from tests.support.probe import hear, heard, here, tell, until, where


def test_retries_restarts_and_generators(team):
    def program():
        import os

        @ray.remote(max_retries=2, retry_exceptions=[KeyError], scheduling_strategy="SPREAD")
        def flaky():
            for failure in ("crashed", "raised"):
                if not heard(failure):
                    tell(failure, here())
                    if failure == "crashed":
                        os._exit(1)
                    raise KeyError
            return here()

        @ray.remote(max_restarts=1, max_task_retries=1)
        class Fragile:
            def call(self):
                if not ray.get_runtime_context().was_current_actor_reconstructed:
                    os._exit(1)
                return ray.get([where.options(scheduling_strategy="SPREAD").remote() for _ in range(4)])

        @ray.remote
        def stream():
            for _ in range(3):
                yield here()

        retried = [ray.get(flaky.remote()), hear("crashed"), hear("raised")]
        return [retried, ray.get(Fragile.remote().call.remote()), [ray.get(each) for each in stream.remote()]]

    results = team.run(program)
    assert [len(each) for each in results] == [3, 4, 3]
    assert {node_id for each in results for node_id in each} == team.nodes


def test_async_threaded_and_typed_actors(team):
    def program():
        import asyncio
        import threading

        from ray.actor import ActorClass, ActorProxy

        class Meeting:
            """Each call returns only once both have begun."""

            def __init__(self):
                self.barrier = threading.Barrier(2)

            @ray.method
            def meet(self) -> str:
                self.barrier.wait(timeout=60)
                return ray.get(where.remote())

        @ray.remote
        class AsyncMeeting:
            arrived = 0

            async def meet(self):
                self.arrived += 1
                while self.arrived < 2:
                    await asyncio.sleep(0.01)
                return await where.remote()

        typed: ActorClass[Meeting] = ray.remote(Meeting)
        threaded: ActorProxy[Meeting] = typed.options(max_concurrency=2).remote()
        return ray.get([actor.meet.remote() for actor in (threaded, AsyncMeeting.remote()) for _ in range(2)])

    used = team.run(program)
    assert len(used) == 4
    assert set(used) <= team.nodes


def test_cancellation_and_task_events(team):
    def program():
        @ray.remote
        def child():
            tell("child runs", here())
            hear("never")

        @ray.remote
        def parent():
            ray.get(child.remote())

        @ray.remote(enable_task_events=False)
        def unrecorded():
            return [here(), ray.get(where.remote())]

        running = parent.remote()
        child_node = hear("child runs")
        ray.cancel(running, recursive=True)
        try:
            ray.get(running)
        except ray.exceptions.TaskCancelledError:
            until(lambda: ray.available_resources().get("CPU") == 4)
            return [child_node, *ray.get(unrecorded.remote())]

    running = team.start(program)
    assert set(running.result()) <= team.nodes
    names = {finding.name.rpartition(".")[2] for finding in team.client.audit_job(running.id).findings}
    assert "parent" in names
    assert "unrecorded" not in names
