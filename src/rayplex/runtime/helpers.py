"""The bookkeeping actors of Ray's libraries, which run on the head.

They are detached, so on a member they would keep it busy for ever. Each virtual cluster has its own, because names are
per virtual cluster, and the agent ends them with it. None runs users' tasks or takes a CPU.
"""

SERVE_CONTROLLER, SERVE_PROXY = "ServeController", "ProxyActor"

HELPERS = frozenset(
    {
        # Data
        "ActorLocationTracker",
        "AutoscalingRequester",
        "_AutoscalingCoordinatorActor",
        "_MemActor",
        "_StatsActor",
        "_StatsSummaryActor",
        "_UsageCollectionActor",
        # Train
        "PlacementGroupCleaner",
        "TrainStateActor",
        # LLM
        "TelemetryAgent",
        "_TelemetryAgent",
        # Serve
        SERVE_CONTROLLER,
        SERVE_PROXY,
    }
)


def is_helper(module: str, class_name: str) -> bool:
    return class_name in HELPERS and module.startswith("ray.")
