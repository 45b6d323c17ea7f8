FROM python:3.14-slim AS build
WORKDIR /src
COPY . .
RUN pip wheel --quiet --wheel-dir wheelhouse --constraint requirements.lock .

FROM python:3.14-slim
# LightGBM needs OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
RUN --mount=from=build,source=/src/wheelhouse,target=/wheelhouse pip install --quiet --no-cache-dir --no-index --find-links /wheelhouse finesse-sde
RUN useradd --create-home --uid 1000 finesse
USER finesse
WORKDIR /home/finesse
ENTRYPOINT ["finesse"]
