"""The ways in which a real world fails, none of which is the agent's fault."""


class WorldError(Exception):
    """The backend broke down or broke its contract. That costs one trial its verdict, which is `error`."""


class InvalidScenario(WorldError):
    """This backend cannot tell right from wrong in the scenario, so no trial of it is run."""


class Unreachable(WorldError):
    """Nothing answered as a backend would. Before any reset has worked, that is bad set-up."""


class NoSuchTool(WorldError):
    def __init__(self, tool: str) -> None:
        super().__init__(f"the backend has no tool {tool}")
