# From the root of the repository:
#   docker build --file docs/deploy/Dockerfile --tag mandated .
#   docker run --publish 127.0.0.1:8080:8080 --stop-timeout 15 --read-only \
#       --volume /etc/mandated:/etc/mandated:ro --volume mandated:/var/lib/mandated mandated
#
# In mandated.toml, which user 10001 must be able to read:
#   listen = "0.0.0.0:8080"
#   database = "sqlite:///var/lib/mandated/mandated.db"
#   key_file = "/var/lib/mandated/mandated.key"

FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:trixie-slim
# The roots verify a remote PostgreSQL, an identity provider and a webhook receiver.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 --group 10001 --mode 700 /var/lib/mandated
COPY --from=build /usr/local/bin/mandated /usr/local/bin/
USER 10001:10001
ENV MANDATED_CONFIG=/etc/mandated/mandated.toml
VOLUME /var/lib/mandated
EXPOSE 8080
ENTRYPOINT ["mandated"]
CMD ["serve"]
