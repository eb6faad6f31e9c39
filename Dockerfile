# Targets: avian, calibrate, divides and worker. See docs/containers.md.
ARG BASE=python:3.11-slim


# Later stages copy these lists, so other changes to pyproject.toml install nothing again.
FROM ${BASE} AS lists
COPY pyproject.toml requirements.txt docker/list_packages.py /lists/
RUN cd /lists && python list_packages.py


FROM ${BASE} AS libraries
# If .ci/wheels is there, pip uses it instead of the network. The brackets let it be absent.
COPY docker/install .c[i]/wheel[s] /build/
COPY --from=lists /lists/requirements.txt /lists/apps.txt /lists/batch.txt /build/
RUN python -m venv /opt/venv && /build/install -r /build/apps.txt
RUN /build/install --prefix /opt/batch -r /build/batch.txt


FROM ${BASE} AS runtime
RUN useradd --uid 1000 fieldsteps && install -d -o fieldsteps /work /opt/cache
COPY --from=libraries /opt/venv /opt/venv
ENV PATH=/opt/fieldsteps/docker:/opt/venv/bin:$PATH PYTHONPATH=/opt/fieldsteps PYTHONSAFEPATH=1 \
    PYTHONUNBUFFERED=1
WORKDIR /work


FROM runtime AS code
COPY docker /opt/fieldsteps/docker
COPY data /opt/fieldsteps/data
COPY app/fieldsteps /opt/fieldsteps/fieldsteps
RUN python -m compileall -q /opt/fieldsteps && chmod -R a+rX /opt/fieldsteps
USER 1000


FROM code AS avian
RUN python /opt/fieldsteps/docker/warm_up.py avian
ENTRYPOINT ["start", "python", "-m", "fieldsteps.runners.container", "avian"]


FROM code AS calibrate
RUN python /opt/fieldsteps/docker/warm_up.py calibrate
ENTRYPOINT ["start", "python", "-m", "fieldsteps.runners.container", "calibrate"]


FROM libraries AS somoclu
RUN apt-get update && apt-get install -y --no-install-recommends g++
COPY --from=lists /lists/somoclu.txt /build/
# somoclu does not declare that its build needs numpy, and it looks for CUDA unless told not to.
RUN /build/install setuptools wheel \
    && CUDAHOME=/nonexistent /build/install --prefix /opt/somoclu --no-build-isolation \
        -r /build/somoclu.txt \
    && install -D "$(g++ -print-file-name=libgomp.so.1)" /opt/somoclu/lib/libgomp.so.1


FROM code AS divides
COPY --from=somoclu /opt/somoclu /opt/venv
ENV LD_LIBRARY_PATH=/opt/venv/lib
# This trains a map with somoclu too, whose installation reports success even if it compiled nothing.
RUN python /opt/fieldsteps/docker/warm_up.py divides
ENTRYPOINT ["start", "python", "-m", "fieldsteps.runners.container", "divides"]


FROM divides AS worker
COPY --from=libraries /opt/batch /opt/venv
COPY --from=avian /opt/cache /opt/cache
COPY --from=calibrate /opt/cache /opt/cache
ENTRYPOINT ["start", "fieldsteps", "batch"]
