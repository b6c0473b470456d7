def mapper(offset, line):
    user, time, page = line.split("\t")
    yield None, {"user": user, "time": int(time), "page": page}
