# The server. docs/server.md says how to run it.
FROM python:3.11-slim AS build
RUN python -m venv /opt/facebits
COPY . /source
RUN /opt/facebits/bin/pip install --no-cache-dir "/source[cpu]"

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home facebits \
    && install -d -o facebits -m 0700 /data /cache
COPY --from=build /opt/facebits /opt/facebits
# /cache holds the compiled kernels and the downloaded face models.
ENV PATH=/opt/facebits/bin:$PATH \
    XDG_CACHE_HOME=/cache \
    NUMBA_CACHE_DIR=/cache/numba \
    FACEBITS_LISTEN=0.0.0.0:50051
USER 10001
VOLUME ["/data", "/cache"]
EXPOSE 50051
ENTRYPOINT ["facebits"]
# It refuses to start until it has a tenant and a certificate, or is given --behind-proxy.
CMD ["serve", "/data"]
