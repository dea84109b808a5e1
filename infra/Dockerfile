# From the project's root: docker build --file infra/Dockerfile --tag dissensus:0.1.0 .

FROM python:3.15.1-slim-trixie AS base
ENV PATH=/opt/dissensus/venv/bin:$PATH \
    DISSENSUS_CACHE=/opt/dissensus/cache \
    DO_NOT_TRACK=1
# The home directory is world-writable, so that `--user` can name the owner of a mounted directory.
RUN useradd --uid 10001 --user-group dissensus && install -d -m 1777 /home/dissensus


FROM base AS installed
ENV UV_PROJECT_ENVIRONMENT=/opt/dissensus/venv UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
RUN pip install --no-cache-dir uv==0.14.1
WORKDIR /build
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --no-install-project
COPY . .
# A private umask on the build machine must not hide files from the image's user.
RUN chmod -R a+rX . && uv sync --locked --no-dev --no-editable


FROM installed AS compiled
# The image has no compiler, so it holds a build for CPUs with AVX2 and one for those without.
RUN python -c "from dissensus.votes import compile_vote_model; compile_vote_model(use_avx2=False); compile_vote_model(use_avx2=True)"
# Delete the compiler and CmdStan's sources. Retain the model and the shared libraries that it loads.
RUN cd $DISSENSUS_CACHE && rm -r downloads \
    && find conda ! -type d ! -name .finished ! -regex 'conda/[^/]*/lib/[^/]*\.so[.0-9]*' -delete \
    && find conda -type d -empty -delete


# MinIO no longer publishes images, so Compose builds one from conda-forge's package.
FROM installed AS minio-installed
RUN python -c "from dissensus.toolchain import install_conda_environment; install_conda_environment('minio-server=2025.01.20.14.49.07')" \
    && install $DISSENSUS_CACHE/conda/minio-server-*/bin/minio /usr/local/bin/minio


FROM base AS minio
COPY --from=minio-installed /usr/local/bin/minio /usr/local/bin/minio
# A new volume starts as a copy of /srv/minio, and MinIO treats each subdirectory as a bucket.
RUN install -d -o 10001 -g 10001 /srv/minio /srv/minio/dissensus
ENV MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off
USER 10001:10001


FROM base AS dissensus
COPY --from=compiled /opt/dissensus /opt/dissensus
COPY --from=installed /build/prefect.yaml /opt/dissensus/prefect.yaml
# Only /tmp and the home directory are written to. numba compiles for the processor that it runs on, at first use.
ENV NUMBA_CACHE_DIR=/home/dissensus/numba \
    PREFECT_HOME=/home/dissensus/prefect \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/home/dissensus/prefect-ui \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PYTHONUNBUFFERED=1
WORKDIR /opt/dissensus
USER 10001:10001
# The build fails unless this user can locate and execute the model.
RUN "$(python -c "from dissensus.votes import compile_vote_model; print(compile_vote_model())")" info \
    && find /home/dissensus -mindepth 1 -delete
CMD ["dissensus", "--help"]
