x-rungraph: &rungraph
  build: .
  restart: unless-stopped
  depends_on:
    neo4j:
      condition: service_healthy

x-store: &store
  RUNGRAPH_STORE: bolt://neo4j:7687
  NEO4J_USERNAME: neo4j
  NEO4J_PASSWORD: ${NEO4J_PASSWORD:?set it to a password of 8 characters or more}

services:
  neo4j:
    image: neo4j:2026.10.2-community
    restart: unless-stopped
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?set it to a password of 8 characters or more}
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_server_http_enabled: "false"
      NEO4J_db_transaction_timeout: 30m
      # 4g stores a run of 100,000 nodes and 800,000 references. See Sizing in docs/operations.md.
      NEO4J_server_memory_heap_initial__size: 512m
      NEO4J_server_memory_heap_max__size: ${NEO4J_HEAP:-4g}
      NEO4J_server_memory_pagecache_size: 1g
    ports:
      - 127.0.0.1:7687:7687
    volumes:
      - archive:/data
    healthcheck:
      test: ["CMD-SHELL", 'NEO4J_USERNAME=neo4j NEO4J_PASSWORD="$${NEO4J_AUTH#neo4j/}" cypher-shell "RETURN 1"']
      interval: 15s
      timeout: 15s
      retries: 10
      start_period: 60s

  api:
    <<: *rungraph
    environment:
      <<: *store
      RUNGRAPH_READ_TOKENS: ${RUNGRAPH_READ_TOKENS:-}
      RUNGRAPH_WRITE_TOKENS: ${RUNGRAPH_WRITE_TOKENS:?set it to a token of 16 characters or more}
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as http; http.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 15s
      timeout: 10s
      retries: 5
      start_period: 20s

  worker:
    <<: *rungraph
    command: ["worker", "/logs", "--stack-pattern", "/logs/{stack}/**"]
    environment: *store
    volumes:
      - ${RUNGRAPH_LOGS:-./logs}:/logs:ro

volumes:
  archive:
