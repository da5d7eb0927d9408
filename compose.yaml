# The owning node, two replicas, OpenSearch and Redis on one machine; see docs/scale.md.
# OpenSearch and Redis have no passwords here, so they sit on a network that only these containers reach.

x-citewell: &citewell
  build: .
  restart: unless-stopped
  stop_grace_period: 130s
  networks: [default, stores]
  environment:
    CITEWELL_INDEX_URL: http://opensearch:9200
    CITEWELL_REDIS_URL: redis://redis:6379

services:
  owner:
    <<: *citewell
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["state:/state", "models:/models", "${DOCUMENTS:-./examples/handbook}:/documents:ro"]
    depends_on:
      opensearch: {condition: service_healthy}
      redis: {condition: service_started}

  replica:
    <<: *citewell
    command: [serve, --replica, --host, 0.0.0.0]
    deploy: {replicas: 2}
    ports: ["127.0.0.1:8001-8002:8000"]
    volumes: ["models:/models"]
    depends_on:
      owner: {condition: service_healthy}

  opensearch:
    image: opensearchproject/opensearch:3.5.0
    restart: unless-stopped
    networks: [stores]
    volumes: ["index:/usr/share/opensearch/data"]
    environment:
      discovery.type: single-node
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      OPENSEARCH_JAVA_OPTS: -Xms1g -Xmx1g
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow"]
      start_period: 2m
      interval: 5s

  redis:
    image: redis:7.2
    restart: unless-stopped
    networks: [stores]
    command: [--maxmemory, 512mb, --maxmemory-policy, volatile-lru]

networks:
  stores: {internal: true}

volumes:
  state:
  models:
  index:
