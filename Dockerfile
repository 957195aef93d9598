FROM rust:1.95-bookworm AS moorline
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package moorline

FROM golang:1.25-bookworm AS kustomize
RUN CGO_ENABLED=0 go install sigs.k8s.io/kustomize/kustomize/v5@v5.8.1

FROM debian:bookworm-slim
# ssh refuses to run for a user that has no entry in /etc/passwd.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /tmp --no-create-home --shell /bin/sh moorline
COPY --from=kustomize /go/bin/kustomize /usr/local/bin/
COPY --from=moorline /src/target/release/moorline /usr/local/bin/
USER 10001:10001
# tini reaps what an interrupted git leaves behind.
ENTRYPOINT ["tini", "--", "moorline"]
