# From the root of the repository: docker build --file deploy/Dockerfile --tag rayplex .
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
COPY pyproject.toml requirements.lock README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/rayplex \
    && /opt/rayplex/bin/pip install --no-cache-dir --constraint /source/requirements.lock '/source[server]'

FROM ${BASE}
COPY --from=build /opt/rayplex /opt/rayplex
RUN useradd --uid 10001 --home-dir /var/lib/rayplex --create-home rayplex
ENV PATH=/opt/rayplex/bin:$PATH RAYPLEX_HOME=/var/lib/rayplex/home
USER 10001
WORKDIR /var/lib/rayplex
EXPOSE 8700 8701
ENTRYPOINT ["rayplex"]
CMD ["server", "--host", "0.0.0.0", "--port", "8700", "--dashboard-port", "8701"]
