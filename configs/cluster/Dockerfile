FROM python:{python}-slim
# KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
COPY requirements.txt /tmp/
RUN pip install --no-cache-dir uv && uv pip install --system --no-cache{torch_build} -r /tmp/requirements.txt
COPY code /opt/qfleet
# With the first file, Ray does not ask cloud metadata addresses where it runs.
RUN echo '{{}}' > ~/ray_bootstrap_config.yaml && echo 'eval "exec $QFLEET_COMMAND"' > /opt/qfleet/start.sh
ENV PYTHONPATH=/opt/qfleet RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled:
