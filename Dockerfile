FROM python:3.11-slim AS build
# The environment gets no pip of its own: nothing is installed after the build.
RUN python -m venv --without-pip /opt/flink-reconciler
COPY . /src
RUN pip --python /opt/flink-reconciler/bin/python install --no-cache-dir /src

FROM python:3.11-slim
COPY --from=build /opt/flink-reconciler /opt/flink-reconciler
ENV PATH=/opt/flink-reconciler/bin:$PATH
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8085
ENTRYPOINT ["flink-reconciler"]
CMD ["run"]
