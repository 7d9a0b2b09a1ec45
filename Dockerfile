FROM python:3.11.13-slim-bookworm AS build
WORKDIR /src
RUN python -m venv /opt/runback
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY proxy proxy
COPY replay replay
COPY app app
RUN /opt/runback/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres]'

FROM python:3.11.13-slim-bookworm
RUN useradd --uid 10001 --no-create-home --home-dir /data runback && install -d -o runback -g runback -m 700 /data
COPY --from=build /opt/runback /opt/runback
ENV PATH=/opt/runback/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that Kubernetes can tell that it is not root.
USER 10001
# The spool, the key for pseudonyms, runback.toml and, without RUNBACK_DB, the store.
WORKDIR /data
VOLUME /data
EXPOSE 8787
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8787); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["runback"]
CMD ["serve", "--host", "0.0.0.0"]
