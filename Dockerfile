FROM node:24-slim AS build
WORKDIR /src
COPY . .
RUN npm ci && npm pack

FROM node:24-slim
# tini reaps what a server leaves behind, which Node does not do as process 1.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates tini && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/mcp-ferry-*.tgz /tmp/
# iovalkey and prom-client are the optional peers for --store redis:// and for metrics.
RUN npm install --global /tmp/mcp-ferry-*.tgz iovalkey prom-client && rm -rf /tmp/*.tgz /root/.npm
USER node
WORKDIR /home/node
# Beyond loopback, serve refuses to start without MCP_FERRY_TOKEN, other authentication or --allow-anonymous.
ENV MCP_FERRY_HOST=0.0.0.0
EXPOSE 8080
ENTRYPOINT ["tini", "--", "mcp-ferry"]
CMD ["--help"]
