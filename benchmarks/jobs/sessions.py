def mapper(offset, line):
    user, time, _ = line.split("\t")
    yield user, int(time)


def reducer(user, times):
    sessions = last = 0
    for time in sorted(times):
        if time - last > 1800:
            sessions += 1
        last = time
    yield user, sessions
