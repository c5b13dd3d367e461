# Two servers that share one job queue. Set POSTGRES_PASSWORD, then: docker compose up --build
x-server: &server
  build: .
  restart: unless-stopped
  read_only: true
  depends_on:
    database:
      condition: service_healthy
  environment:
    REWARD_DESIGNER_DATABASE_URL: postgresql://designer@database/designer
    REWARD_DESIGNER_API_KEYS: ${REWARD_DESIGNER_API_KEYS:-}
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a database password}

services:
  first:
    <<: *server
    ports: ["127.0.0.1:8000:8000"]
  second:
    <<: *server
    ports: ["127.0.0.1:8001:8000"]
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: designer
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a database password}
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username designer
      interval: 2s
      retries: 30
    volumes: ["database:/var/lib/postgresql/data"]

volumes:
  database:
