"""Count the requests of each browser family."""

from kubereduce import aggregates

INPUT = "access_log"


def browser_of(agent):
    agent = agent.lower()
    if any(marker in agent for marker in ("bot", "spider", "curl")):
        return "robot"
    elif "edg/" in agent:
        return "Edge"
    elif "chrome" in agent:
        return "Chrome"
    elif "firefox" in agent:
        return "Firefox"
    elif "safari" in agent:
        return "Safari"
    else:
        return "other"


def mapper(_, line):
    *_, agent, _ = line.split('"')
    yield browser_of(agent), 1


reducer = aggregates.sum
