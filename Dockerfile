# docker build -t ragtime .
# docker run --read-only -p 127.0.0.1:8000-8002:8000-8002 -v /path/to/models:/models:ro ragtime

# Debian 12 or 13, or an image made from one of them.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
COPY . /source
RUN /source/scripts/package --only tarball

FROM ${BASE}
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates ocl-icd-libopencl1 \
 && mkdir -p /etc/OpenCL/vendors && echo libnvidia-opencl.so.1 >/etc/OpenCL/vendors/nvidia.icd \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
# This is what the tarball holds.
COPY --from=build /source/build/release/ragtime /opt/ragtime
# Models that are mounted at /models hide the example.
RUN ln -s /opt/ragtime/bin/* /usr/bin/ && ln -s /opt/ragtime/share/ragtime /usr/share/ \
 && cp -r /usr/share/ragtime/models /models

USER 10001:10001
ENV RAGTIME_MODELS=/models RAGTIME_HOST=0.0.0.0 RAGTIME_PROBE_PORT=8003 RAGTIME_LOG_FORMAT=json
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
EXPOSE 8000 8001 8002 8003
# The probe port takes no TLS and no token, so the check leaves out the container's variables.
HEALTHCHECK --interval=10s --timeout=3s --start-period=2m \
  CMD env -i PATH="$PATH" ragtime health --server=127.0.0.1:$RAGTIME_PROBE_PORT --timeout=2
ENTRYPOINT ["ragtime-server"]
