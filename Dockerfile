FROM python:3.14-slim AS build
# Set this to an index of PyTorch's CPU builds to omit its GPU libraries.
ARG PIP_EXTRA_INDEX_URL
COPY . /source
RUN python -m venv /opt/qcportal \
    && /opt/qcportal/bin/pip install --no-cache-dir --only-binary :all: \
        -c /source/constraints.txt /source

FROM python:3.14-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 qcportal \
    && install -d -o qcportal -g qcportal /backups /inbox
COPY --from=build /opt/qcportal /opt/qcportal
ENV PATH=/opt/qcportal/bin:$PATH PYTHONUNBUFFERED=1
USER qcportal
WORKDIR /home/qcportal
EXPOSE 8000
CMD ["qcportal", "service", "web", "--host", "0.0.0.0"]
