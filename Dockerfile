# One image runs the operator and every task.

# The base supplies Debian. The Python that runs is conda-forge's build of `.python-version`.
FROM python:3.13-slim AS base

FROM base AS interpreter
COPY .python-version scripts/conda_install.py /source/
RUN python -m venv /installer \
    && /installer/bin/pip install --no-cache-dir 'py-rattler~=0.30.2' \
    && /installer/bin/python /source/conda_install.py \
        "python=$(cat /source/.python-version)" /opt/python \
    && ln -sf /etc/ssl/certs/ca-certificates.crt /opt/python/ssl/cert.pem
# The root file system is read-only in a pod, so what is not compiled here would be compiled again
# by every task. pip does it for packages.
RUN /opt/python/bin/python -m compileall -q -x '/(test|site-packages)/' /opt/python/lib/python3.??

FROM base AS dependencies
COPY --from=interpreter /opt/python /opt/python
RUN /opt/python/bin/python -m venv /opt/kubereduce \
    && echo 'kubereduce:x:65532:65532::/tmp:/bin/sh' >> /etc/passwd
ENV PATH=/opt/kubereduce/bin:$PATH
COPY requirements.txt /opt/kubereduce/
RUN pip install --no-cache-dir --no-deps --requirement /opt/kubereduce/requirements.txt

FROM dependencies AS wheel
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY operator operator
COPY runtime runtime
RUN uv build --wheel --out-dir /wheel

FROM dependencies
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir --no-deps --no-index /wheel/*.whl
ENV PYTHONUNBUFFERED=1
# Pods name no user for this image, and a kubelet can tell only from a number that it is not root.
USER 65532:65532
WORKDIR /tmp
CMD ["kubereduce", "--help"]
