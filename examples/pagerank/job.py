from functools import partial

from kubereduce import Step, context

DAMPING = 0.85


def links(offset, line):
    source, target = line.split()
    yield source, target
    yield target, None


def first_ranks(page, targets):
    # Ranks add up to the number of pages until the last step, so all can start at 1.
    context.count("pages")
    yield from ranked(page, 1.0, [target for target in targets if target], turn=0)


def ranked(page, rank, targets, turn):
    if not targets:
        context.count(f"dead ends {turn}", rank)
    yield page, (rank, targets)


def spread(page, state):
    rank, targets = state
    yield page, targets
    for target in targets:
        yield target, rank / len(targets)


def gather(page, messages, turn):
    # What reached a page with no links is shared by all.
    received = context.counters[f"dead ends {turn - 1}"] / context.counters["pages"]
    for message in messages:
        if isinstance(message, list):
            targets = message
        else:
            received += message
    yield from ranked(page, 1 - DAMPING + DAMPING * received, targets, turn)


def shares(page, state):
    yield page, round(state[0] / context.counters["pages"], 6)


turns = range(1, int(context.params["rounds"]) + 1)
steps = [
    Step(mapper=links, reducer=first_ranks),
    *(Step(mapper=spread, reducer=partial(gather, turn=turn)) for turn in turns),
    Step(mapper=shares, reducers=0),
]
