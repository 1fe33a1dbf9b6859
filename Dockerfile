# docker build -t ragtime .
# docker run --read-only -p 127.0.0.1:8000-8002:8000-8002 -v /path/to/models:/models:ro ragtime

# Debian 12, or an image made from it.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
COPY requirements/debian-build.list /tmp/
RUN apt-get update \
 && sed 's/#.*//' /tmp/debian-build.list | xargs apt-get install -y --no-install-recommends
COPY . /source
RUN cmake -S /source -B /build -G Ninja -DRAGTIME_BUILD_TESTS=OFF \
 && cmake --build /build --parallel "$(/source/scripts/count-jobs)" \
 && cd /build && cpack

FROM ${BASE}
COPY --from=build /build/ragtime_*.deb /tmp/
# Models that are mounted at /models hide the example.
RUN apt-get update \
 && apt-get install -y --no-install-recommends /tmp/ragtime_*.deb ca-certificates ocl-icd-libopencl1 \
 && mkdir -p /etc/OpenCL/vendors && echo libnvidia-opencl.so.1 >/etc/OpenCL/vendors/nvidia.icd \
 && apt-get clean && rm -rf /var/lib/apt/lists/* /tmp/*.deb \
 && cp -r /usr/share/ragtime/models /models

USER 10001:10001
ENV RAGTIME_MODELS=/models RAGTIME_HOST=0.0.0.0 RAGTIME_PROBE_PORT=8003 RAGTIME_LOG_FORMAT=json
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
EXPOSE 8000 8001 8002 8003
# The probe port takes no TLS and no token, so the check leaves out the container's variables.
HEALTHCHECK --interval=10s --timeout=3s --start-period=2m \
  CMD env -i PATH="$PATH" ragtime health --server=127.0.0.1:$RAGTIME_PROBE_PORT --timeout=2
ENTRYPOINT ["ragtime-server"]
